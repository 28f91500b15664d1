// What ../instrument calls around a value. An overlay adds these files to container/ring.
package ring

import (
	"reflect"
	"time"
	"unsafe"
)

// The low bits of a site's number.
const (
	unseen  = 0x80
	mayHide = 0x40
	tail    = 0x0f // Only so many of the last bytes are the site's own.
)

// How much of a slice is hashed, unless the site asks for more.
const longest = 256

// Hash has the inputs of the site that is being evaluated.
type Hash struct {
	sum    uint64
	unseen bool
}

// Outside serves the sites that are in no function.
var Outside [256]Hash

func (h *Hash) add(n uint64) { h.sum = mix(mix(h.sum, 1), n) }

// The letter by which the listing knows a kind of number, or 0.
func sortOf(kind reflect.Kind) byte {
	switch {
	case kind == reflect.Bool:
		return 't'
	case kind >= reflect.Int && kind <= reflect.Int64:
		return 'i'
	case kind >= reflect.Uint && kind <= reflect.Uintptr:
		return 'u'
	case kind == reflect.Float32 || kind == reflect.Float64:
		return 'f'
	}
	return 0
}

func typeOf[T any]() reflect.Type { return reflect.TypeOf((*T)(nil)).Elem() }

func load(sort byte, size uintptr, at unsafe.Pointer) (n uint64) {
	switch size {
	case 1:
		n = uint64(*(*uint8)(at))
	case 2:
		n = uint64(*(*uint16)(at))
	case 4:
		n = uint64(*(*uint32)(at))
	default:
		n = *(*uint64)(at)
	}
	if spare := 64 - 8*size; sort == 'i' {
		n = uint64(int64(n<<spare) >> spare)
	}
	return
}

func store(size uintptr, at unsafe.Pointer, n uint64) {
	switch size {
	case 1:
		*(*uint8)(at) = uint8(n)
	case 2:
		*(*uint16)(at) = uint16(n)
	case 4:
		*(*uint32)(at) = uint32(n)
	default:
		*(*uint64)(at) = n
	}
}

// In is an input that is one number, or of a type parameter.
func In[T any](h *Hash, x T) T {
	if sort := sortOf(typeOf[T]().Kind()); sort != 0 {
		h.add(load(sort, unsafe.Sizeof(x), unsafe.Pointer(&x)))
	} else {
		h.unseen = true
	}
	return x
}

// These four are inlined, so the compiler still sees a product in x, and may fuse it.
func Infloat32(h *Hash, x float32) float32                 { in32(h, x); return x }
func Infloat64(h *Hash, x float64) float64                 { in64(h, x); return x }
func Watchfloat32(h *Hash, x float32, site uint64) float32 { out32(h, x, site); return x }
func Watchfloat64(h *Hash, x float64, site uint64) float64 { out64(h, x, site); return x }

//go:noinline
func in32(h *Hash, x float32) { In(h, x) }

//go:noinline
func in64(h *Hash, x float64) { In(h, x) }

//go:noinline
func out32(h *Hash, x float32, site uint64) { Out(h, x, site) }

//go:noinline
func out64(h *Hash, x float64, site uint64) { Out(h, x, site) }

func Watch[T any](h *Hash, x T, site uint64) T { Out(h, x, site); return x }

// With makes a number an input.
func With(h *Hash, n uint64) *Hash { h.add(n); return h }

// InData is any other input. Unless `most` is 0, no more elements than that matter.
func InData[T any](h *Hash, x T, most int) T {
	h.see(reflect.ValueOf(x), most, 4)
	return x
}

func (h *Hash) see(v reflect.Value, most, depth int) {
	switch kind := v.Kind(); {
	case depth == 0:
		h.unseen = true
	case kind == reflect.Bool && v.Bool():
		h.add(1)
	case v.CanInt():
		h.add(uint64(v.Int()))
	case v.CanUint():
		h.add(v.Uint())
	case v.CanFloat():
		In(h, v.Float())
	case v.CanComplex():
		In(h, real(v.Complex()))
		In(h, imag(v.Complex()))
	case kind == reflect.String || kind == reflect.Slice || kind == reflect.Array:
		count := v.Len()
		if most == 0 && count > longest {
			h.unseen = true
			return
		} else if most > 0 && count > most {
			count = most
		}
		h.add(uint64(count))
		for i := 0; i < count; i++ {
			h.see(v.Index(i), most, depth)
		}
	case kind == reflect.Struct:
		for i := 0; i < v.NumField(); i++ {
			h.see(v.Field(i), most, depth-1)
		}
	case kind == reflect.Pointer || kind == reflect.Interface:
		h.see(v.Elem(), most, depth-1)
	default:
		h.add(0)
	}
}

// One evaluation of a site, whose value may have several parts.
type event struct{ site, key uint64 }

// take empties the hash. An event with no site is not worth a probe.
func (h *Hash) take(site uint64) event {
	taken := *h
	*h = Hash{}
	if !taken.unseen && site&unseen == 0 {
		return event{site, taken.sum | 1}
	} else if site&mayHide != 0 {
		return event{site, inTurn}
	}
	return event{}
}

func (e *event) next(sort byte, size uintptr, value uint64) uint64 {
	if e.site == 0 {
		return value
	}
	value = siteOf(e.site, e.key == inTurn, sort, size).probe(e.key, value)
	if e.key != inTurn {
		e.key = mix(e.key, 2)
	}
	return value
}

func (e *event) number(sort byte, size uintptr, at unsafe.Pointer) {
	if sort != 0 {
		store(size, at, e.next(sort, size, load(sort, size, at)))
	}
}

func (e *event) bytes(all []byte) {
	for ; len(all) > 8; all = all[8:] {
		e.bytes(all[:8])
	}
	var value uint64
	for i, each := range all {
		value |= uint64(each) << (8 * i)
	}
	value = e.next('b', uintptr(len(all)), value)
	for i := range all {
		all[i] = byte(value >> (8 * i))
	}
}

func (e *event) elements(t reflect.Type, at unsafe.Pointer, count int) {
	if t.Kind() == reflect.Uint8 {
		e.bytes(unsafe.Slice((*byte)(at), count))
		return
	}
	for i := 0; i < count; i++ {
		e.data(t, unsafe.Add(at, uintptr(i)*t.Size()))
	}
}

func (e *event) data(t reflect.Type, at unsafe.Pointer) {
	switch t.Kind() {
	case reflect.Complex64, reflect.Complex128:
		e.number('f', t.Size()/2, at)
		e.number('f', t.Size()/2, unsafe.Add(at, t.Size()/2))
	case reflect.Array:
		e.elements(t.Elem(), at, t.Len())
	case reflect.Struct:
		for i := 0; i < t.NumField(); i++ {
			e.data(t.Field(i).Type, unsafe.Add(at, t.Field(i).Offset))
		}
	default:
		e.number(sortOf(t.Kind()), t.Size(), at)
	}
}

// Out gives the number to go on with.
func Out[T any](h *Hash, x T, site uint64) T {
	e := h.take(site)
	e.number(sortOf(typeOf[T]().Kind()), unsafe.Sizeof(x), unsafe.Pointer(&x))
	return x
}

// OutData is the same for what has parts. A slice is replaced only if they change.
func OutData[T any](h *Hash, x T, site uint64) T {
	e, v := h.take(site), reflect.ValueOf(&x).Elem()
	if when, ok := any(&x).(*time.Time); ok {
		given := int64(e.next('d', 8, uint64(when.UnixNano())))
		*when = when.Add(time.Duration(given - when.UnixNano()))
	} else if v.Kind() != reflect.Slice {
		e.data(v.Type(), unsafe.Pointer(&x))
	} else if own := int(site & tail); own != 0 {
		e.bytes(v.Bytes()[v.Len()-own:])
	} else if e.site != 0 && v.Len() <= 1<<16 {
		given := reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
		e.elements(v.Type().Elem(), given.UnsafePointer(), v.Len())
		var before, after Hash
		before.see(v, -1, 4)
		if after.see(given, -1, 4); after != before {
			v.Set(given)
		}
	}
	return x
}

// OutView is for a pointer to memory of another type, which may be read-only.
func OutView[P ~*T, T any](h *Hash, to P, site uint64) P {
	if to == nil {
		return to
	}
	return &OutData(h, unsafe.Slice((*T)(to), 1), site)[0]
}

// Store puts a number in memory of another type.
func Store[T any](at *T, x T, site uint64) {
	var h Hash
	*at = In(&h, x)
	Wrote(&h, unsafe.Slice((*byte)(unsafe.Pointer(at)), unsafe.Sizeof(x)), site)
}

// Wrote has the bytes that a call left.
func Wrote(h *Hash, bytes []byte, site uint64) {
	e := h.take(site)
	e.bytes(bytes)
}

type Pair[A, B any] struct {
	a A
	b B
}

func Both[A, B any](a A, b B) Pair[A, B] { return Pair[A, B]{a, b} }

// Filled is for a call that reads into `bytes`.
func Filled(both Pair[int, error], bytes []byte, site uint64) (int, error) {
	Wrote(&Hash{}, bytes[:both.a], site)
	return both.a, both.b
}

func OutBoth[A, B any](h *Hash, both Pair[A, B], site uint64) (A, B) {
	both = OutData(h, both, site)
	return both.a, both.b
}
