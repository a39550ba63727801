package blockcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"pcfs/s3src"
)

// Warm puts up to a stripe's worth of v's blocks on disk, from S3 alone, and returns how
// many bytes were not there already. They start out hot, and none of v is
// evicted before pinUntil.
func (c *Cache) Warm(ctx context.Context, v s3src.Version, blocks []int64, pinUntil time.Time) (fetched int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.acquire(v)
	defer c.release(o)
	if pinUntil.After(o.pinnedUntil) {
		if err := c.pin(o, pinUntil); err != nil {
			return 0, fmt.Errorf("pin %s: %w", v, err)
		}
	}
	c.checkFile(o.file)
	for _, i := range blocks {
		if o.slot(i) == nil {
			fetched += o.blockLen(i)
		}
	}
	for at, i := range blocks {
		if err := c.warmFirst(ctx, o, blocks[at:]); err != nil {
			return 0, err
		}
		s := o.slot(i)
		s.heat.ahead &^= o.chunksOf(i)
		s.heat.favour(o.chunksOf(i))
		c.disk.markDirty(s)
	}
	return fetched, nil
}

// pin drops mu to record the pin, so that it outlasts a kill.
func (c *Cache) pin(o *object, until time.Time) error {
	o.pinnedUntil = until
	c.mu.Unlock()
	defer c.mu.Lock()
	c.diskMu.RLock()
	defer c.diskMu.RUnlock()
	c.mu.Lock()
	var files []*file // a file that is made later gets the pin with its first record
	if o.file != nil {
		c.disk.pinned[o.file], files = struct{}{}, append(files, o.file)
	}
	c.mu.Unlock()
	return c.save(nil, files)
}

// A Selection names blocks of one version, in order: all of them if Blocks is nil.
type Selection struct {
	Version s3src.Version
	Blocks  []int64
}

// Bytes returns their length.
func (s Selection) Bytes() (n int64) {
	if s.Blocks == nil {
		return s.Version.Size
	}
	for _, i := range s.Blocks {
		n += BlockLen(s.Version, i)
	}
	return n
}

// indexCost is the memory that knowing of them takes.
func (s Selection) indexCost() int64 {
	v := s.Version
	slots := ceilDiv(v.Size, SlotSize)
	if s.Blocks != nil {
		perSlot := SlotSize / BlockSize(v)
		slots = int64(len(slices.CompactFunc(slices.Clone(s.Blocks), func(a, b int64) bool { return a/perSlot == b/perSlot })))
	}
	return fileCost(v) + slots*slotCost(min(v.Size, SlotSize))
}

// Admit takes the versions to be their keys' current ones, and says why the cache
// could not hold all that is selected at once.
func (c *Cache) Admit(all []Selection) error {
	var bytes, meta int64
	for _, s := range all {
		c.Supersede(s.Version)
		bytes, meta = bytes+s.Bytes(), meta+s.indexCost()
	}
	c.collect()
	pinned, spare := c.Stats().Pinned, c.dir.spare()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range all {
		if o := c.find(s.Version); o != nil && o.file != nil && o.file.pinned() {
			pinned -= o.file.bytes
		}
	}
	size := func(n int64) string { return humanize.IBytes(uint64(max(0, n))) }
	switch {
	case bytes > c.cfg.Size-pinned:
		return fmt.Errorf("these files hold %s, and the cache has %s that is not pinned for others; "+
			"warm fewer, evict what is pinned, or raise --cache-size", size(bytes), size(c.cfg.Size-pinned))
	case bytes > c.disk.used+spare-pinned:
		return fmt.Errorf("these files hold %s, and the cache's disk has room for %s; warm fewer, or free some of the disk",
			size(bytes), size(c.disk.used+spare-pinned))
	case meta > c.disk.metaLimit:
		return fmt.Errorf("the cache cannot index these %d files; warm fewer, or raise --memory-limit", len(all))
	}
	return nil
}

// warmFirst returns once blocks[0] is on disk.
func (c *Cache) warmFirst(ctx context.Context, o *object, blocks []int64) error {
	for o.slot(blocks[0]) == nil {
		if r := o.resident[blocks[0]]; r != nil && r.state != fetching && r.state != unwritten {
			c.forget(r) // the disk refused or lost it earlier
		}
		c.claim(ctx, o, blocks, warmUp, StripeSize)
		o.hurry(blocks)
		r := o.resident[blocks[0]]
		if r == nil {
			if err := c.awaitMemory(ctx); err != nil {
				return err
			}
			continue
		}
		if err := c.await(ctx, r.written); err != nil {
			return err
		}
		if r.err != nil && !errors.Is(r.err, context.Canceled) {
			return fmt.Errorf("warm %s: %w", o.version, r.err)
		}
	}
	return ctx.Err()
}

// checkFile drops mu to see that f is still there, and drops f if it is not.
func (c *Cache) checkFile(f *file) {
	if f == nil || f.bytes == 0 {
		return
	}
	c.mu.Unlock()
	exists := c.dir.exists(f.id)
	c.mu.Lock()
	if !exists {
		c.dropFile(f)
	}
}

// Evict drops every version of the keys that match, pinned or not, and returns
// what that freed. Open files go on reading, from S3 where they must.
func (c *Cache) Evict(match func(key string) bool) (files, bytes int64) {
	c.mu.Lock()
	var victims []*object
	var writing []*resident
	for name, versions := range c.objects {
		if !match(name.key) {
			continue
		}
		for _, o := range versions {
			o.refs++
			victims = append(victims, o)
			for _, r := range o.resident {
				if r.state == unwritten {
					r.fetch.writeArrived() // or it would wait for the rest of its slot
					writing = append(writing, r)
				}
			}
		}
	}
	for _, r := range writing {
		_ = c.await(c.ctx, r.written) // fails only once the cache is closed
	}
	for _, o := range victims {
		if o.file != nil {
			files, bytes = files+1, bytes+o.file.bytes
		}
		o.pinnedUntil = time.Time{}
		c.discard(o)
		c.release(o)
	}
	c.mu.Unlock()
	c.collect()
	return files, bytes
}

// discard drops what o holds, apart from blocks that are on their way.
func (c *Cache) discard(o *object) {
	for _, r := range o.resident {
		if r.idle != nil && r.waiters == 0 {
			c.forget(r)
		}
	}
	if o.file != nil {
		c.disk.removeFile(o.file)
		c.unlist(o.file)
	}
}
