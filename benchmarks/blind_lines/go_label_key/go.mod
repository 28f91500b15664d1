module labelkey

go 1.19
