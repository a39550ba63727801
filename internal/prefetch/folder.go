package prefetch

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"pcfs/blockcache"
	"pcfs/fs/names"
	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	// maxSkip is how many files a reader may pass over and still be in order.
	maxSkip = 4
	// maxReordered is the largest folder that is tried in other orders than by name.
	maxReordered = 10_000
)

// A folder follows a program that opens one directory's files in some order.
type folder struct {
	pattern
	dir    string
	last   string // the file opened last
	streak int    // opens in order
	taken  int64  // how much of each file is read, from its start

	entries []names.Entry
	orders  []order
	current order
	ahead   map[string]bool // fetched, and not yet opened
}

// An order is a sorting of entries, given as indexes. By name, it is nil.
type order struct{ entryAt, placeOf []int32 }

func sortBy(entries []names.Entry, rank func(names.Entry) uint64) order {
	ranks := make([]uint64, len(entries))
	o := order{make([]int32, len(entries)), make([]int32, len(entries))}
	for i, e := range entries {
		ranks[i], o.entryAt[i] = rank(e), int32(i)
	}
	slices.SortStableFunc(o.entryAt, func(a, b int32) int { return cmp.Compare(ranks[a], ranks[b]) })
	for place, i := range o.entryAt {
		o.placeOf[i] = int32(place)
	}
	return o
}

func through(mapping []int32, i int) int {
	if mapping == nil {
		return i
	}
	return int(mapping[i])
}

func (p *Planner) openInFolder(v s3src.Version, cached bool) {
	dir, name := names.Split(p.names.Path(v.Key))
	f, ok := p.folders.Get(dir)
	if !ok || !f.renew() {
		if !cached {
			f = &folder{pattern: newPattern(), dir: dir, last: name, ahead: map[string]bool{}}
			if !footer.Named(name) {
				f.taken = slotSize // what any open fetches
			}
			p.folders.Add(dir, f)
		}
		return
	}
	if name == f.last {
		return
	}
	f.load(p.names.Entries(dir))
	at, listed := f.find(name)
	if inOrder := listed && (f.ahead[name] || f.chooseOrder(at)); inOrder {
		f.streak++
	} else {
		f.streak /= 2 // parallel readers are only roughly in order
	}
	wanted := f.ahead[name] || !cached
	delete(f.ahead, name)
	if f.last = name; listed && wanted && f.streak > 0 && f.taken > 0 {
		p.fetchFolder(f, at)
	}
}

func (f *folder) load(entries []names.Entry) {
	if len(entries) != len(f.entries) || len(entries) > 0 && &entries[0] != &f.entries[0] {
		f.entries, f.orders, f.current = entries, nil, order{}
	}
}

func (f *folder) find(name string) (int, bool) {
	return slices.BinarySearchFunc(f.entries, name, func(e names.Entry, name string) int { return strings.Compare(e.Name, name) })
}

// chooseOrder looks for an order in which a file closely follows the last one.
// Besides by name, loops count (9 before 10), and cp goes by inode number.
func (f *folder) chooseOrder(at int) bool {
	before, ok := f.find(f.last)
	if !ok {
		return false // it has been deleted
	}
	follows := func(o order) bool {
		step := through(o.placeOf, at) - through(o.placeOf, before)
		return step > 0 && step <= maxSkip
	}
	if follows(f.current) {
		return true
	}
	if f.orders == nil && len(f.entries) <= maxReordered {
		f.orders = []order{
			{},
			sortBy(f.entries, func(e names.Entry) uint64 { return uint64(len(e.Name)) }),
			sortBy(f.entries, func(e names.Entry) uint64 { return e.Ino(f.dir) }),
		}
	}
	i := slices.IndexFunc(f.orders, follows)
	if i >= 0 {
		f.current = f.orders[i]
	}
	return i >= 0
}

// fetchFolder fetches the file at an index and those after it.
func (p *Planner) fetchFolder(f *folder, at int) {
	files, first := allowance(f.streak, 4), through(f.current.placeOf, at)
	// Large files earn less: one that is not wanted costs more.
	bytes := min(p.reach(), int64(f.streak+1)*16*slotSize)
	for place := first; place < min(len(f.entries), first+1+min(files, 256)) && bytes > 0; place++ {
		e := f.entries[through(f.current.entryAt, place)]
		n := min(e.Size, f.taken, bytes)
		if bytes -= n; e.Dir || n == 0 || f.ahead[e.Name] {
			continue
		}
		priority := blockcache.Soon
		if place > first {
			if len(f.ahead) >= files {
				return
			}
			f.ahead[e.Name], priority = true, blockcache.Later
		}
		v := p.names.Version(f.dir, e)
		p.cache.Prefetch(f.ctx, v, between(0, n), maxRequest, priority)
	}
}

// noteTaken learns how much of each file the folder's reader wants.
func (p *Planner) noteTaken(v s3src.Version, head int64, columnar bool) {
	dir, _ := names.Split(p.names.Path(v.Key))
	p.mu.Lock()
	defer p.mu.Unlock()
	f, ok := p.folders.Peek(dir)
	switch {
	case !ok:
	case columnar:
		f.taken = 0
	case head < v.Size:
		f.taken = head
	case v.Size > slotSize || !footer.Named(v.Key): // any reader takes all of a small Parquet file
		f.taken = math.MaxInt64
	}
}
