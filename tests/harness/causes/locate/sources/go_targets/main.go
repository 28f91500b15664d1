package main

import (
	"app/vec"
	"fmt"
	"os"
	"unsafe"
)

var tenth, huge = 0.1, 1e30

func moved() vec.V {
	return vec.V{X: -1}.Add(vec.V{X: 10}.Scale(tenth))
}

func level(x float64) int32 {
	x += 0.5
	return int32(x) // level: aarch64 s390x i686
}

func word(bytes []byte) uint32 {
	n := *(*uint32)(unsafe.Pointer(&bytes[0])) // word: s390x
	return n%1000 + 1
}

func pair(bytes []byte) uint16 {
	both := (*[2]uint16)(unsafe.Pointer(&bytes[0])) // pair: s390x
	return both[0] + 3*both[1]
}

func stored(n uint32) []byte {
	bytes := make([]byte, 6)
	*(*uint32)(unsafe.Pointer(&bytes[1])) = n + 1 // stored: s390x
	return bytes
}

func bucket(text string) uint {
	hash := uint(5381)
	for _, letter := range text {
		hash *= 33 // bucket: i686
		hash ^= uint(letter)
	}
	return hash % 1009
}

func save(name string, value interface{}) {
	os.WriteFile(name, []byte(fmt.Sprintln(value)), 0o666)
}

func main() {
	save("dot", vec.Dot([]float32{1, 0.1, 0.3}, []float32{-1, 10, 1e-9}))
	save("moved", moved())
	save("level", level(huge))
	save("word", word([]byte("abcd")))
	save("pair", pair([]byte("abcd")))
	save("stored", stored(70000))
	save("bucket", bucket("a rather long name"))
	save("padded", (17+vec.Word-1)/vec.Word*vec.Word)
}
