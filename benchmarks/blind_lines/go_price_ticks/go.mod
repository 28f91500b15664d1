module priceticks

go 1.19
