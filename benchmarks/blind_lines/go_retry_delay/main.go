package main

import (
	"fmt"
	"math"
	"time"
)

const ceiling = 30 * time.Second

func backoff(base time.Duration, attempt int) time.Duration {
	growth := math.Pow(2, float64(attempt))
	delay := time.Duration(float64(base) * growth)
	if delay > ceiling {
		return ceiling
	}
	if delay < base {
		return base
	}
	return delay
}

func main() {
	health := 1.0
	var waited time.Duration
	for _, attempt := range []int{0, 3, 10, 40, 70} {
		health = health*0.7 + 0.01*float64(attempt)
		waited += backoff(100*time.Millisecond, attempt)
	}
	fmt.Printf("health %.2f\n", health)
	fmt.Println("waited", waited)
}
