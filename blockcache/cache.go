// Package blockcache keeps aligned blocks of S3 objects on a local disk, and
// fetches each missing one once for all who want it.
//
// The cache is disposable. Every block read from the disk is checked, and
// whatever is missing, torn or corrupt is fetched again.
package blockcache

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"pcfs/internal/metrics"
	"pcfs/s3src"
)

// A Bucket reads ranges of one version, as s3src.Client does.
type Bucket interface {
	ReadRange(ctx context.Context, v s3src.Version, off, n int64) (io.ReadCloser, error)
}

// Peers stand between a miss and S3.
type Peers interface {
	// Fetch delivers every pending block of f, through f.FromS3 if need be.
	Fetch(ctx context.Context, f *Fetch) error
	// Gained says that this node has stored a block of a tablet. It must not
	// block or call the cache.
	Gained(tablet int64)
}

// Config describes a cache. Dir, Size and Bucket are required.
type Config struct {
	Dir    string
	Size   int64 // the limit on block data in Dir
	Bucket Bucket

	BlockMemory int64 // for blocks in flight or not yet written; default 176 MiB
	IndexMemory int64 // for knowing what is on disk; default 96 MiB

	// Observe, if set, hears of each event. It must not block or call the cache.
	Observe func(Event)
	Metrics *metrics.Registry
	Log     *slog.Logger
}

// A Cache is safe for concurrent use.
type Cache struct {
	cfg   Config
	dir   *directory
	index *index
	count counters

	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	workers  sync.WaitGroup
	serving  *semaphore.Weighted // bytes read from disk for peers
	verifier chan struct{}       // held while a file is verified
	s3Rate   atomic.Int64
	lastWarn atomic.Int64

	// diskMu orders changes to block files: writers share it, and punching or
	// unlinking holds it alone, so a late punch cannot hit a newer write.
	// It is taken before mu.
	diskMu sync.RWMutex
	// saveMu keeps an older record from overtaking a newer one. It is taken between those two.
	saveMu sync.Mutex

	// mu guards everything below, and every object, file, slot, resident and
	// Fetch. No I/O is done under it.
	mu       sync.Mutex
	closed   bool
	exposing bool // see SetPassthrough
	peers    Peers
	objects  map[objectName][]*object // more than one only around a replacement
	tablets  map[int64]map[*file]struct{}
	memory   memory
	disk     policy
	ahead    prefetchQueue
	writes   writeQueue
	fetches  int
	garbage  []*file // dropped, but not yet unlinked
	sweep    chan struct{}
}

type objectName struct{ bucket, key string }

// An object is what the cache knows of one version. It lives while it is
// referenced or has a block in memory or on disk.
type object struct {
	version     s3src.Version
	blockSize   int64
	tablet      int64
	refs        int // open Files, and calls in progress
	opens       int
	resident    map[int64]*resident
	file        *file // nil if nothing is on disk
	pinnedUntil time.Time
	failedAt    time.Time // of the last fetch that failed
	superseded  bool      // drop it once nobody uses it
	// unproven is set while a block has been read only once. See File.KeepPages.
	unproven bool
}

func (o *object) blockLen(index int64) int64 {
	return min(o.blockSize, o.version.Size-index*o.blockSize)
}

// slotOf returns the index of the slot that a block lies in.
func (o *object) slotOf(index int64) int64 { return index * o.blockSize / SlotSize }

// chunksOf returns a block's place in its slot.
func (o *object) chunksOf(index int64) chunks {
	return chunksFrom(index*o.blockSize, o.blockLen(index))
}

// Open takes the cache directory for this process and loads its index.
func Open(cfg Config) (*Cache, error) {
	if cfg.Size < SlotSize {
		return nil, errors.New("the cache must hold at least one 1 MiB block; raise --cache-size")
	}
	if cfg.BlockMemory == 0 {
		cfg.BlockMemory = 176 << 20
	}
	cfg.BlockMemory = max(cfg.BlockMemory, 16*SlotSize)
	if cfg.IndexMemory == 0 {
		cfg.IndexMemory = 96 << 20
	}
	if cfg.Observe == nil {
		cfg.Observe = func(Event) {}
	}
	if cfg.Metrics == nil {
		cfg.Metrics = metrics.New()
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	dir, err := openDirectory(cfg.Dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{
		cfg:      cfg,
		dir:      dir,
		index:    &index{dir: dir, log: cfg.Log},
		serving:  semaphore.NewWeighted(cfg.BlockMemory / 8),
		verifier: make(chan struct{}, 2),
		objects:  make(map[objectName][]*object),
		tablets:  make(map[int64]map[*file]struct{}),
		memory:   memory{limit: cfg.BlockMemory - cfg.BlockMemory/8},
		disk:     newPolicy(cfg.Size, cfg.IndexMemory),
		sweep:    make(chan struct{}, 1),
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.register()
	if most := cfg.IndexMemory / slotCost(SlotSize) * SlotSize; most < cfg.Size {
		cfg.Log.Warn("the memory limit lets the cache index less than --cache-size; raise --memory-limit", "usable_gib", most>>30)
	}
	c.load()
	c.workers.Go(c.maintain)
	return c, nil
}

// SetPeers sends later misses through p.
func (c *Cache) SetPeers(p Peers) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peers = p
}

// Close stops the fetches, writes the blocks that have arrived and frees the directory.
func (c *Cache) Close() error {
	c.mu.Lock()
	again := c.closed
	c.closed = true
	c.mu.Unlock()
	if again {
		return nil
	}
	c.stop()
	c.workers.Wait()
	c.tidy()
	return errors.Join(c.index.close(), c.dir.close())
}

// Supersede says that v's key is now at version v, or is gone if v has no
// ETag. Other versions are dropped as soon as nobody reads them.
func (c *Cache) Supersede(v s3src.Version) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.supersede(v)
}

func (c *Cache) supersede(v s3src.Version) {
	for _, o := range c.objects[objectName{v.Bucket, v.Key}] {
		o.superseded = o.version != v
		if o.superseded {
			o.pinnedUntil = time.Time{} // it may be in use for a while yet
			defer c.settle(o)           // settling edits the slice
		}
	}
}

func (c *Cache) find(v s3src.Version) *object {
	for _, o := range c.objects[objectName{v.Bucket, v.Key}] {
		if o.version == v {
			return o
		}
	}
	return nil
}

// acquire returns v's object with a reference that release drops.
func (c *Cache) acquire(v s3src.Version) *object {
	o := c.find(v)
	if o == nil {
		o = &object{version: v, blockSize: BlockSize(v), tablet: s3src.TabletID(v.Key)}
		name := objectName{v.Bucket, v.Key}
		c.objects[name] = append(c.objects[name], o)
	}
	o.refs++
	return o
}

func (c *Cache) release(o *object) {
	o.refs--
	c.settle(o)
}

// settle forgets an object that nothing keeps alive.
func (c *Cache) settle(o *object) {
	if o.refs > 0 {
		return
	}
	if o.superseded {
		c.discard(o)
	}
	if o.file != nil || len(o.resident) > 0 {
		return
	}
	name := objectName{o.version.Bucket, o.version.Key}
	if rest := without(c.objects[name], o); len(rest) > 0 {
		c.objects[name] = rest
	} else {
		delete(c.objects, name)
	}
}

func without(objects []*object, o *object) (rest []*object) {
	for _, other := range objects {
		if other != o {
			rest = append(rest, other)
		}
	}
	return rest
}

// warn logs a fault of the cache's disk, at most once a minute.
func (c *Cache) warn(msg string, err error) {
	now, last := time.Now().Unix(), c.lastWarn.Load()
	if now-last >= 60 && c.lastWarn.CompareAndSwap(last, now) {
		c.cfg.Log.Warn(msg, "dir", c.cfg.Dir, "error", err)
	}
}
