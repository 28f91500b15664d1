module buildstamp

go 1.19
