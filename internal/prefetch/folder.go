package prefetch

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"pcfs/fs/names"
	"pcfs/s3src"
)

// maxReordered is the largest folder that is tried in other orders than by name.
const maxReordered = 10_000

// A folder follows a program that opens one directory's files in some order.
type folder struct {
	trail
	dir string

	entries []names.Entry
	orders  []order
	current order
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
			p.folders.Add(dir, &folder{trail: newTrail(v), dir: dir})
		}
		return
	}
	if v == f.last {
		return
	}
	f.load(p.names.Entries(dir))
	at, listed := f.find(name)
	if !f.advance(v, cached, listed && (f.ahead[v] || f.chooseOrder(at))) || !listed {
		return
	}
	var files []s3src.Version
	for place := through(f.current.placeOf, at) + 1; place < min(len(f.entries), through(f.current.placeOf, at)+1+f.allowed()); place++ {
		if e := f.entries[through(f.current.entryAt, place)]; !e.Dir {
			files = append(files, p.names.Version(dir, e))
		}
	}
	p.fetchTrail(&f.trail, files)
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
	before, ok := f.find(path.Base(f.last.Key))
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
