// The parts of ../../table.c that Go needs, since its programs link no C.
package ring

import (
	"fmt"
	"math/bits"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// It is kept with its lowest byte first.
type word uint64

type siteRow struct {
	id, count, first, stored, impure, until, digest, agreed, parted word
	order, own, other, action, from, room, strayed                  word
}
type headerRow struct{ records, sites, entries, room, clock, stored word }
type entryRow struct{ key, value word }

const (
	inTurn     = ^uint64(0)
	put        = 1
	few, steps = 32, 64
)

var (
	folder  = os.Getenv("ISOARCH_PROBES")
	entries = mapped("values")
	header  = (*headerRow)(mapped("sites"))
	one     = uint16(1)
	isBig   = *(*byte)(unsafe.Pointer(&one)) == 0
)

func little(n uint64) uint64 {
	if isBig {
		return bits.ReverseBytes64(n)
	}
	return n
}

func (w *word) get() uint64  { return little(uint64(*w)) }
func (w *word) set(n uint64) { *w = word(little(n)) }
func (w *word) next() uint64 {
	w.set(w.get() + 1)
	return w.get()
}
func (w *word) claim(n uint64) bool {
	return *w == 0 && atomic.CompareAndSwapUint64((*uint64)(w), 0, little(n))
}

func mapped(name string) unsafe.Pointer {
	file, err := syscall.Open(folder+"/"+name, syscall.O_RDWR, 0)
	if folder == "" || err != nil {
		return nil
	}
	defer syscall.Close(file)
	size, _ := syscall.Seek(file, 0, 2)
	data, err := syscall.Mmap(file, 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil
	}
	return unsafe.Pointer(&data[0])
}

func mix(a, b uint64) uint64 {
	h := (a ^ b) * 0x9e3779b97f4a7c15
	h = (h^h>>32)*0xd6e8feb86659fd93 + a
	return h ^ h>>29
}

func list(format string, with ...any) {
	if file, err := syscall.Open(folder+"/listing", syscall.O_WRONLY|syscall.O_APPEND, 0); err == nil {
		syscall.Write(file, []byte(fmt.Sprintf(format+"\n", with...)))
		syscall.Close(file)
	}
}

// Nil if nothing is being probed, or there is no room.
func siteOf(number uint64, isInTurn bool, sort byte, size uintptr) *siteRow {
	id, turn := mix(number, uint64(sort))|1, 0
	if isInTurn {
		id, turn = id+2, 1
	}
	for step := uint64(0); step < steps && header != nil; step++ {
		slot := uintptr(1 + (id+step)&(header.sites.get()-1))
		site := (*siteRow)(unsafe.Add(unsafe.Pointer(header), slot*unsafe.Sizeof(siteRow{})))
		if site.id.claim(id); site.id.get() != id {
			continue
		}
		if site.first == 0 {
			site.first.set(header.clock.next())
			list("site %x %x %d %c%d", id, number&^0xff, turn, sort, 8*size)
		}
		return site
	}
	return nil
}

func (site *siteRow) entry(inputs uint64, adds bool, value uint64) *entryRow {
	key := mix(site.id.get(), inputs) | 1
	for step := uint64(0); step < steps; step++ {
		entry := (*entryRow)(unsafe.Add(entries, 16*uintptr((key>>1+step)&(header.entries.get()-1))))
		if entry.key == 0 && !adds {
			return nil
		}
		if adds && entry.key.claim(2) {
			entry.value.set(value)
			atomic.StoreUint64((*uint64)(&entry.key), little(key))
			site.stored.next()
			header.stored.next()
		}
		if entry.key.get() == key {
			return entry
		}
	}
	return nil
}

func (site *siteRow) checkpoint(count uint64) {
	entry := site.entry(mix(count, inTurn), header.records != 0, site.digest.get())
	if header.records != 0 || site.parted != 0 {
		return
	}
	if entry != nil && entry.value == site.digest {
		site.agreed.set(count)
	} else {
		site.parted.set(header.clock.next())
	}
}

func (site *siteRow) record(count, inputs, value uint64) {
	stored, room := site.stored.get(), site.room.get()
	isCrowded := room == 0 && stored > few && header.stored.get() > header.entries.get()/2
	if room == 0 {
		room = header.room.get()
	}
	var entry *entryRow
	if stored < room && !isCrowded {
		entry = site.entry(inputs, true, value)
	}
	if entry == nil {
		site.until.set(count)
	} else if entry.value.get() != value {
		site.impure.set(1)
	}
}

func (site *siteRow) probe(key, value uint64) uint64 {
	if site == nil {
		return value
	}
	count, given := site.count.next(), value
	if key == inTurn {
		key = count
	}
	if count <= site.from.get() || site.until != 0 && count >= site.until.get() {
	} else if header.records != 0 {
		site.record(count, key, value)
	} else if entry := site.entry(key, false, 0); entry == nil {
		if site.strayed == 0 {
			site.strayed.set(header.clock.next())
		}
	} else if entry.value.get() != value {
		if site.order == 0 {
			site.order.set(header.clock.next())
			site.own.set(value)
			site.other = entry.value
		}
		if site.action.get() == put {
			given = entry.value.get()
		}
	}
	site.digest.set(site.digest.get() + mix(key, given))
	if count&0xffff == 0 || count < 1<<20 && count&0x7ff == 0 {
		site.checkpoint(count)
	}
	return given
}
