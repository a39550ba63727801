package blockcache

import (
	"context"
	"errors"
	"fmt"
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
		o.pinnedUntil = pinUntil
		if o.file != nil {
			c.disk.pin(o.file)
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
		s.heat.hits, s.heat.ahead = maxHits, s.heat.ahead&^o.chunksOf(i)
		c.disk.markDirty(s)
	}
	return fetched, nil
}

// Admit takes versions to be their keys' current ones, and says why the cache
// could not hold so many bytes of them at once.
func (c *Cache) Admit(versions []s3src.Version, bytes int64) error {
	for _, v := range versions {
		c.Supersede(v)
	}
	c.collect()
	pinned, spare := c.Stats().Pinned, c.dir.spare()
	c.mu.Lock()
	defer c.mu.Unlock()
	meta := bytes / SlotSize * slotCost(SlotSize)
	for _, v := range versions {
		meta += fileCost(v) + slotCost(v.Size%SlotSize)
		if o := c.find(v); o != nil && o.file != nil && o.file.pinned() {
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
		return fmt.Errorf("the cache cannot index these %d files; warm fewer, or raise --memory-limit", len(versions))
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
