// Package activity remembers a mount's last five minutes, for the status page
// and pcfs status.
package activity

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"pcfs/blockcache"
	"pcfs/internal/control"
	"pcfs/s3src"
)

const (
	minutes = 5
	maxHot  = 10
	// maxDirs bounds each minute. Those that come after are left out of it, which
	// a busy one seldom is; evicting instead would let one wide scan hide them all.
	maxDirs = 2048
)

type counts struct{ opens, s3, peer int64 }

// A Recorder is safe for concurrent use.
type Recorder struct {
	prefix string
	stop   chan struct{}

	mu      sync.Mutex
	seconds []control.ByteCounts
	dirs    [minutes]map[string]*counts // by the key's directory; the current minute first
}

// New returns a recorder for a mount of prefix.
func New(prefix string) *Recorder { return &Recorder{prefix: prefix, stop: make(chan struct{})} }

// Run samples the mount's running totals until Close.
func (r *Recorder) Run(totals func() control.ByteCounts) {
	var before control.ByteCounts
	for n, tick := 1, time.Tick(time.Second); ; n++ {
		select {
		case <-tick:
		case <-r.stop:
			return
		}
		now := totals()
		r.mu.Lock()
		r.seconds = append(r.seconds[max(0, len(r.seconds)-(60*minutes-1)):],
			control.ByteCounts{S3: now.S3 - before.S3, Peer: now.Peer - before.Peer, Disk: now.Disk - before.Disk})
		if n%60 == 0 {
			copy(r.dirs[1:], r.dirs[:])
			r.dirs[0] = nil
		}
		r.mu.Unlock()
		before = now
	}
}

// Close ends Run.
func (r *Recorder) Close() error {
	close(r.stop)
	return nil
}

// Opened counts an open.
func (r *Recorder) Opened(v s3src.Version) { r.add(v.Key, counts{opens: 1}) }

// Observe counts the blocks that arrive.
func (r *Recorder) Observe(e blockcache.Event) {
	switch n := blockcache.BlockLen(e.Version, e.Index); {
	case e.Kind != blockcache.Delivered:
	case e.From.Peer == "":
		r.add(e.Version.Key, counts{s3: n})
	default:
		r.add(e.Version.Key, counts{peer: n})
	}
}

func (r *Recorder) add(key string, more counts) {
	dir := key[:strings.LastIndexByte(key, '/')+1]
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dirs[0] == nil {
		r.dirs[0] = map[string]*counts{}
	}
	if c := r.dirs[0][dir]; c != nil {
		*c = counts{c.opens + more.opens, c.s3 + more.s3, c.peer + more.peer}
	} else if len(r.dirs[0]) < maxDirs {
		r.dirs[0][dir] = new(more)
	}
}

// Report lists only the tablets at or under a path of the mount.
func (r *Recorder) Report(under string) control.Activity {
	if under != "" {
		under += "/"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	tablets := map[int64]control.HotTablet{}
	for _, minute := range r.dirs {
		for dir, c := range minute {
			if !strings.HasPrefix(dir, r.prefix+under) {
				continue
			}
			id, path := s3src.TabletID(dir), strings.TrimSuffix(dir[len(r.prefix):], "/")
			t, seen := tablets[id]
			if seen { // Doris gives each rowset of a tablet a directory
				path = min(path, t.Path)
			}
			tablets[id] = control.HotTablet{Path: path, ID: id, Opens: t.Opens + c.opens, S3: t.S3 + c.s3, Peer: t.Peer + c.peer}
		}
	}
	heat := func(t control.HotTablet) int64 { return t.Opens*blockcache.SlotSize + t.S3 + t.Peer }
	hot := slices.SortedFunc(maps.Values(tablets), func(a, b control.HotTablet) int {
		return cmp.Or(cmp.Compare(heat(b), heat(a)), strings.Compare(a.Path, b.Path))
	})
	return control.Activity{Seconds: append([]control.ByteCounts{}, r.seconds...), Hot: append([]control.HotTablet{}, hot[:min(len(hot), maxHot)]...)}
}
