package blockcache

import (
	"sync/atomic"
	"time"

	"pcfs/s3src"
)

// An Origin says who delivered a block. The zero value is S3.
type Origin struct {
	Peer       string // the peer's address
	CrossGroup bool
}

// An EventKind is something that happened on the way to a block.
type EventKind int

// The kinds of Event.
const (
	Delivered   EventKind = iota // a block arrived
	Changed                      // S3 no longer has the version
	PeerWonRace                  // noted by Peers
	S3WonRace                    // noted by Peers
	Discovered                   // noted by Peers: a miss had to look for candidates
)

// An Event lets a lease account for the misses on its files.
type Event struct {
	Kind    EventKind
	Version s3src.Version
	Took    time.Duration
	Index   int64  // of the block that was Delivered
	From    Origin // of the block that was Delivered
}

type counters struct {
	s3Reads, s3Bytes, peerBytes, diskBytes    *atomic.Int64
	corrupt, notStored, evicted               *atomic.Int64
	prefetched, prefetchUsed, prefetchDropped *atomic.Int64
}

func (c *Cache) register() {
	m := c.cfg.Metrics
	c.count = counters{
		s3Reads:         m.Counter("cached_remote_reader_s3_read", "Ranged reads sent to S3."),
		s3Bytes:         m.Counter("pcfs_s3_bytes", "Bytes of blocks that S3 delivered."),
		peerBytes:       m.Counter("pcfs_peer_bytes", "Bytes of blocks that peers delivered."),
		diskBytes:       m.Counter("pcfs_disk_bytes", "Bytes that the daemon read from the cache's disk for local readers."),
		corrupt:         m.Counter("pcfs_cache_corrupt_blocks", "Cached blocks found missing, short or corrupt."),
		notStored:       m.Counter("pcfs_cache_unstored_blocks", "Fetched blocks that the disk had no room for or failed to take."),
		evicted:         m.Counter("pcfs_cache_evicted_bytes", "Bytes evicted to make room."),
		prefetched:      m.Counter("pcfs_prefetch_bytes", "Bytes fetched ahead of any reader."),
		prefetchUsed:    m.Counter("pcfs_prefetch_used_bytes", "Bytes of prefetched blocks that were then read."),
		prefetchDropped: m.Counter("pcfs_prefetch_wasted_bytes", "Bytes of prefetched blocks that no reader wanted within 30 s."),
	}
	locked := func(level *int64) func() int64 {
		return func() int64 {
			c.mu.Lock()
			defer c.mu.Unlock()
			return *level
		}
	}
	m.Gauge("pcfs_cache_bytes", "Block data on disk.", locked(&c.disk.used))
	m.Gauge("pcfs_cache_limit_bytes", "The limit on block data on disk.", func() int64 { return c.cfg.Size })
	m.Gauge("pcfs_cache_blocks", "Blocks on disk. Those of a Parquet file count once for each MiB that they lie in.", locked(&c.disk.slots))
	m.Gauge("pcfs_cache_unwritten_blocks", "Fetched blocks on their way to the disk.", locked(&c.writes.pending))
	m.Gauge("pcfs_block_memory_bytes", "Memory held by blocks in flight, unwritten or just read.", locked(&c.memory.used))
}

// Stats is a snapshot of the cache.
type Stats struct {
	Limit, Used, Pinned           int64
	Blocks, Files, Unwritten      int64
	S3Bytes, PeerBytes, DiskBytes int64
}

// Stats describes the cache.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Stats{
		Limit: c.cfg.Size, Used: c.disk.used, Blocks: c.disk.slots, Files: c.disk.files, Unwritten: c.writes.pending,
		S3Bytes: c.count.s3Bytes.Load(), PeerBytes: c.count.peerBytes.Load(), DiskBytes: c.count.diskBytes.Load(),
	}
	for f := range c.disk.pinned {
		if f.pinned() {
			s.Pinned += f.bytes
		}
	}
	return s
}

// CachedBytes returns how much of v is on disk or on its way there.
func (c *Cache) CachedBytes(v s3src.Version) (n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.find(v)
	if o == nil {
		return 0
	}
	if o.file != nil {
		n = o.file.bytes
	}
	for i, r := range o.resident {
		if r.state == unwritten && o.slot(i) == nil {
			n += o.blockLen(i)
		}
	}
	return n
}

// S3Rate returns the recent speed of one S3 request in bytes a second, its
// wait for the first byte included, or zero before the first.
func (c *Cache) S3Rate() int64 { return c.s3Rate.Load() }

func (c *Cache) noteS3Rate(n int64, took time.Duration) {
	if n < SlotSize {
		return // a short read measures only the latency
	}
	rate := int64(float64(n) / took.Seconds())
	if old := c.s3Rate.Load(); old != 0 {
		rate = old + (rate-old)/8
	}
	c.s3Rate.Store(rate)
}
