module retrydelay

go 1.19
