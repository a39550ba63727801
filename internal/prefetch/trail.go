package prefetch

import (
	"math"
	"path"
	"slices"
	"strings"

	"pcfs/blockcache"
	"pcfs/fs/names"
	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	// maxSkip is how many files a reader may pass over and still be in order.
	maxSkip  = 4
	maxKinds = 64
)

// A trail follows a program that reads one file after another, each from its start.
type trail struct {
	pattern
	last   s3src.Version          // the file opened last
	streak int                    // opens in order
	taken  int64                  // how much of each file is read
	ahead  map[s3src.Version]bool // fetched, and not yet opened

	// Files unlike those opened are passed over: a reader of settings does not want the models beside them.
	kinds   map[string]bool
	largest int64
}

func newTrail(first s3src.Version) trail {
	t := trail{pattern: newPattern(), ahead: map[s3src.Version]bool{}, kinds: map[string]bool{}}
	t.opened(first)
	if !footer.Named(first.Key) {
		t.taken = slotSize // what any open fetches
	}
	return t
}

func (t *trail) opened(v s3src.Version) {
	delete(t.ahead, v)
	if t.last, t.largest = v, max(t.largest, v.Size); len(t.kinds) < maxKinds {
		t.kinds[kindOf(v)] = true
	}
}

// kindOf returns the extension, less a number such as that of log.2.
func kindOf(v s3src.Version) string { return strings.TrimRight(path.Ext(v.Key), "0123456789-_") }

// advance notes an open, and reports whether it is a reason to fetch.
func (t *trail) advance(v s3src.Version, cached, inOrder bool) bool {
	if inOrder {
		t.streak++
	} else {
		t.streak /= 2 // parallel readers are only roughly in order
	}
	wanted := t.ahead[v] || !cached
	t.opened(v)
	return wanted && t.streak > 0 && t.taken > 0
}

// allowed is how many files may be fetched and not yet opened.
func (t *trail) allowed() int { return min(allowance(t.streak, 4), 256) }

// fetchTrail fetches the file opened last, and those that come next.
func (p *Planner) fetchTrail(t *trail, next []s3src.Version) {
	// Large files earn less: one that is not wanted costs more.
	bytes := min(p.reach(), int64(t.streak+1)*16*slotSize)
	for i, v := range append([]s3src.Version{t.last}, next...) {
		if i > 0 && (!t.kinds[kindOf(v)] || min(v.Size, t.taken) > max(8*t.largest, slotSize/4)) {
			continue
		}
		n := min(v.Size, t.taken, bytes)
		if bytes -= n; n == 0 || t.ahead[v] {
			continue
		}
		priority := blockcache.Soon
		if i > 0 {
			if len(t.ahead) >= allowance(t.streak, 4) {
				return
			}
			t.ahead[v], priority = true, blockcache.Later
		}
		p.cache.Prefetch(t.ctx, v, between(0, n), maxRequest, priority)
	}
}

// tableOf returns the directory that holds dir's partitions, or dir if it is not one.
func tableOf(dir string) string {
	for strings.Contains(path.Base(dir), "=") {
		dir, _ = names.Split(dir)
	}
	return dir
}

// treeOf returns the directory in which dir's neighbours are sought.
func treeOf(dir string) string {
	parent, _ := names.Split(dir)
	return tableOf(parent)
}

// openInTree follows a reader from the end of one folder to the start of the
// next, by name. That counts only once it has left two folders in order, since
// reading a folder and its neighbour is common.
func (p *Planner) openInTree(v s3src.Version, cached bool) {
	dir, _ := names.Split(p.names.Path(v.Key))
	if dir == "" {
		return
	}
	root := treeOf(dir)
	t, ok := p.trees.Get(root)
	if !ok || !t.renew() {
		if !cached {
			p.trees.Add(root, new(newTrail(v)))
		}
		return
	}
	if path.Dir(v.Key) == path.Dir(t.last.Key) {
		t.opened(v)
		return
	}
	inOrder := t.ahead[v] || slices.Contains(p.names.After(root, p.names.Path(t.last.Key), maxSkip), v)
	if t.advance(v, cached, inOrder) && t.streak > 1 {
		p.fetchTrail(t, p.names.After(root, p.names.Path(v.Key), t.allowed()))
	}
}

// noteTaken learns how much of each file the readers of v's folder and tree want.
func (p *Planner) noteTaken(v s3src.Version, head int64, columnar bool) {
	dir, _ := names.Split(p.names.Path(v.Key))
	p.mu.Lock()
	defer p.mu.Unlock()
	if f, ok := p.folders.Peek(dir); ok {
		f.noteTaken(v, head, columnar)
	}
	if t, ok := p.trees.Peek(treeOf(dir)); ok && dir != "" {
		t.noteTaken(v, head, columnar)
	}
}

func (t *trail) noteTaken(v s3src.Version, head int64, columnar bool) {
	switch {
	case columnar:
		t.taken = 0
	case head < v.Size:
		t.taken = head
	case v.Size > slotSize || !footer.Named(v.Key): // any reader takes all of a small Parquet file
		t.taken = math.MaxInt64
	}
}
