package main

import (
	"fmt"
	"unsafe"
)

type part struct {
	last   bool
	offset int64
}

func percent(done, total int) int {
	return done * 100 / total
}

func indexBytes(parts []part) int64 {
	each := int64(unsafe.Sizeof(parts[0]))
	return each * int64(len(parts))
}

func main() {
	const total = 90_000_000
	limit := int(^uint(0) >> 1)
	var parts []part
	for done := 15_000_000; done <= total && len(parts) < limit; done += 15_000_000 {
		parts = append(parts, part{done == total, int64(done)})
		fmt.Printf("sent %d%%\n", percent(done, total))
	}
	fmt.Println("index of", indexBytes(parts), "bytes")
}
