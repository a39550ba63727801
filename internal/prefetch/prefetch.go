// Package prefetch decides what to fetch before anyone asks for it. The mount
// tells it of opens and reads, and the block cache runs what it decides.
//
// It follows three patterns: a file read from front to back (stream.go), the
// files of a folder or a tree read in order (trail.go, folder.go), and some
// columns of a table's Parquet files (scan.go). In each, how far it runs ahead is
// earned by what the reader has used, so a guess that is wrong stops by itself.
package prefetch

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"

	"pcfs/blockcache"
	"pcfs/fs/names"
	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	slotSize = blockcache.SlotSize
	// maxAhead is how far one pattern may run ahead: enough to fill a fast
	// network at S3's latency.
	maxAhead = 128 << 20
	// maxRequest splits what is fetched of other files and columns, since each request has a limited rate.
	maxRequest = 4 << 20
	// pause ends a pattern that spans files, and drops what it has not fetched.
	pause       = 3 * time.Second
	maxPatterns = 64 // folders, trees and tables followed at a time
)

// A Cache runs prefetches, as blockcache.Cache does.
type Cache interface {
	Prefetch(ctx context.Context, v s3src.Version, ranges []blockcache.Range, run int64, p blockcache.Priority)
	Peek(ctx context.Context, v s3src.Version, buf []byte, off int64) error
	CachedBytes(v s3src.Version) int64
	Lookahead() (inMemory, inAll int64)
}

// A Planner is safe for concurrent use.
type Planner struct {
	cache   Cache
	names   *names.Tree
	memory  int64
	loaders *semaphore.Weighted // footers being fetched ahead
	parsing *semaphore.Weighted // bytes of footers being parsed

	// mu is taken after a Stream's, and before the cache's and the tree's.
	mu      sync.Mutex
	folders *simplelru.LRU[string, *folder]
	trees   *simplelru.LRU[string, *trail]
	scans   *simplelru.LRU[string, *scan]
	leases  map[*scan]struct{}
	layouts *simplelru.LRU[s3src.Version, *layout]
	weight  int64 // of layouts
}

// New returns a planner that keeps about so much memory of Parquet layouts.
func New(cache Cache, tree *names.Tree, memory int64) *Planner {
	p := &Planner{
		cache: cache, names: tree, memory: memory, leases: map[*scan]struct{}{},
		loaders: semaphore.NewWeighted(32), parsing: semaphore.NewWeighted(maxFooter),
	}
	// These fail only for a size below one.
	p.folders, _ = simplelru.NewLRU(maxPatterns, func(_ string, f *folder) { f.end() })
	p.trees, _ = simplelru.NewLRU(maxPatterns, func(_ string, t *trail) { t.end() })
	p.scans, _ = simplelru.NewLRU(maxPatterns, func(_ string, s *scan) { s.end() })
	p.layouts, _ = simplelru.NewLRU(math.MaxInt, func(_ s3src.Version, l *layout) { p.weight -= l.weight() })
	return p
}

// FirstRange returns what a reader of v will most likely want first.
func FirstRange(v s3src.Version) blockcache.Range {
	if footer.Named(v.Key) {
		return tail(v)
	}
	return blockcache.Range{End: slotSize}
}

// tail returns where v's footer most likely lies. Readers ask for the last 64 KiB
// unseen, and a footer grows with its file.
func tail(v s3src.Version) blockcache.Range {
	if !footer.Named(v.Key) {
		return blockcache.Range{Start: v.Size - 1, End: v.Size}
	}
	return blockcache.Range{Start: max(0, v.Size-min(max(v.Size/128, 68<<10), slotSize)), End: v.Size}
}

func between(start, end int64) []blockcache.Range {
	return []blockcache.Range{{Start: start, End: end}}
}

// allowance is how many things may be fetched and not yet used, once so many
// have been used. It grows fast at first, to hide round trips, and then slowly,
// so that a long job which skips most of them wastes only a share.
func allowance(used, growth int) int { return min(growth*used, 128+used/2) }

// reach is how far one pattern may run ahead. Within memory, what it fetches is
// not read back from the disk.
func (p *Planner) reach() int64 {
	inMemory, inAll := p.cache.Lookahead()
	return min(maxAhead, inMemory*7/8, inAll/2)
}

// A pattern is the life of a guess that outlasts one open file.
type pattern struct {
	ctx  context.Context
	end  context.CancelFunc
	idle *time.Timer
}

func newPattern() pattern {
	ctx, end := context.WithCancel(context.Background())
	return pattern{ctx, end, time.AfterFunc(pause, end)}
}

// renew reports whether the pattern still lives, and keeps it alive.
func (p pattern) renew() bool {
	if p.idle != nil {
		p.idle.Reset(pause)
	}
	return p.ctx.Err() == nil
}
