package main

import (
	"fmt"
	"math"
	"os"
)

type scale struct{ start, step float64 }

func (s scale) tick(i int) float64 {
	return s.start + float64(i)*s.step
}

func smooth(old, sample float64) float64 {
	return old*0.8 + sample*0.2
}

func main() {
	axis := scale{start: -0.7, step: 0.1 * float64(len(os.Args))}
	load := 0.0
	for i := 0; i < 12; i++ {
		load = smooth(load, math.Sqrt(float64(i)))
		fmt.Println("tick", i, axis.tick(i))
	}
	fmt.Printf("load %.3f\n", load)
}
