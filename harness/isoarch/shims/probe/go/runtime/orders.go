// Probes for the order in which a map, or a folder, gives what it holds.
package ring

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// How many of a site's orders are written out for the report, and how much of each.
const spelled, shown = 256, 8

var (
	lock   sync.Mutex
	counts = map[uint64]uint64{}
)

func count(what uint64) uint64 {
	lock.Lock()
	defer lock.Unlock()
	counts[what]++
	return counts[what]
}

// No method of the program's is called, as that might change what it does.
func spell(key any, hash uint64) string {
	switch v := reflect.ValueOf(key); {
	case v.Kind() == reflect.String:
		return fmt.Sprintf("%q", v.String())
	case v.CanInt():
		return fmt.Sprint(v.Int())
	case v.CanUint():
		return fmt.Sprint(v.Uint())
	case v.CanFloat():
		return fmt.Sprint(v.Float())
	}
	return fmt.Sprintf("#%04x", hash>>48)
}

// arranged gives the items in the order to go on with. The inputs are the keys, in no order.
func arranged[T any](items []T, keyOf func(T) any, number uint64) []T {
	if len(items) < 2 {
		return items
	}
	var order Hash
	var set uint64
	hashes, waiting := make([]uint64, len(items)), map[uint64][]T{}
	for i, each := range items {
		var h Hash
		h.see(reflect.ValueOf(keyOf(each)), -1, 3)
		order.add(h.sum)
		hashes[i], set, waiting[h.sum] = h.sum, set+mix(h.sum, 3), append(waiting[h.sum], each)
	}
	if count(number) <= spelled {
		var texts []string
		for i := 0; i < len(items) && i <= shown; i++ {
			texts = append(texts, spell(keyOf(items[i]), hashes[i]))
		}
		if len(texts) > shown {
			texts[shown] = "..."
		}
		list("order %x [%s]", order.sum, strings.Join(texts, ", "))
	}
	set = mix(set, number)
	e := event{number, mix(set, count(set))}
	e.next('o', 8, order.sum)
	given := make([]T, 0, len(items))
	for _, hash := range hashes {
		if hash = e.next('o', 8, hash); len(waiting[hash]) > 0 {
			given, waiting[hash] = append(given, waiting[hash][0]), waiting[hash][1:]
		}
	}
	if len(given) < len(items) {
		return items
	}
	return given
}

type Entry[K comparable, V any] struct {
	Key   K
	Value V
	of    map[K]V
	left  []Pair[K, V]
}

func Range[K comparable, V any](m map[K]V, site uint64) *Entry[K, V] {
	var all []Pair[K, V]
	for key, value := range m {
		all = append(all, Pair[K, V]{key, value})
	}
	return &Entry[K, V]{of: m, left: arranged(all, func(p Pair[K, V]) any { return p.a }, site)}
}

// Next sees what the loop has changed or deleted, as range does. A NaN can't be looked up.
func (e *Entry[K, V]) Next() bool {
	for len(e.left) > 0 {
		e.Key, e.Value, e.left = e.left[0].a, e.left[0].b, e.left[1:]
		if e.Key != e.Key {
			return true
		} else if value, ok := e.of[e.Key]; ok {
			e.Value = value
			return true
		}
	}
	return false
}

func Slice[T any](items []T, site uint64) []T {
	return arranged(items, func(item T) any { return item }, site)
}

func Sequence[S ~func(func(T) bool), T any](all S, site uint64) S {
	return func(yield func(T) bool) {
		var items []T
		all(func(item T) bool { items = append(items, item); return true })
		for _, each := range Slice(items, site) {
			if !yield(each) {
				return
			}
		}
	}
}

func Listing[T any](both Pair[[]T, error], site uint64) ([]T, error) {
	return arranged(both.a, func(item T) any {
		if named, ok := any(item).(interface{ Name() string }); ok {
			return named.Name()
		}
		return item
	}, site), both.b
}
