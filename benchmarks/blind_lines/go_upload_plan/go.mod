module uploadplan

go 1.19
