package vec

import "math/bits"

const Word = bits.UintSize / 8 // padded: i686

type V struct{ X float64 }

func (a V) Add(b V) V { return V{a.X + b.X} }

func (a V) Scale(by float64) V { return V{a.X * by} } // moved: aarch64 s390x

func Dot(a, b []float32) (sum float32) {
	for i := range a {
		product := a[i] * b[i]
		sum += product // dot: aarch64 s390x
	}
	return
}
