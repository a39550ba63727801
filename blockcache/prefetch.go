package blockcache

import (
	"context"
	"slices"
	"time"

	"pcfs/s3src"
)

// A Priority orders prefetches. All of them yield to readers.
type Priority uint8

// The priorities, the most urgent first.
const (
	Soon   Priority = iota // what an open file's reader will want next
	Stream                 // the same, far into a long sequential read
	Later                  // what other files' readers will probably want
	priorities
)

const (
	maxPrefetches = 64      // requests in flight
	maxQueued     = 1 << 14 // jobs at each priority
)

type prefetchQueue struct {
	jobs    [priorities][]*prefetchJob
	running int
}

type prefetchJob struct {
	ctx     context.Context
	version s3src.Version
	blocks  []int64
	run     int64
}

// Prefetch queues ranges of v, to be fetched in requests of
// at most run bytes when memory is free. It never waits. Cancelling ctx drops
// what has not arrived.
func (c *Cache) Prefetch(ctx context.Context, v s3src.Version, ranges []Range, run int64, p Priority) {
	var blocks []int64
	for _, r := range ranges {
		blocks = append(blocks, r.blocks(v)...)
	}
	slices.Sort(blocks)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(blocks) == 0 || len(c.ahead.jobs[p]) >= maxQueued {
		return
	}
	run = max(SlotSize, min(run, c.share(speculative)/2))
	c.ahead.jobs[p] = append(c.ahead.jobs[p], &prefetchJob{ctx, v, slices.Compact(blocks), run})
	c.pump()
}

// Peek fills buf from off, which must lie within v, for one who plans
// prefetches. It yields to readers, and does not count as a use.
func (c *Cache) Peek(ctx context.Context, v s3src.Version, buf []byte, off int64) error {
	c.mu.Lock()
	o := c.acquire(v)
	c.mu.Unlock()
	view, err := c.read(ctx, o, buf, off, peek)
	view.CopyTo(buf)
	view.Release()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(o)
	return err
}

// Lookahead returns how many bytes can be fetched ahead of all readers together
// without being pushed out before they are read: of memory, and of the cache.
func (c *Cache) Lookahead() (inMemory, inAll int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	inMemory = c.share(speculative)
	return inMemory, max(inMemory, c.cfg.Size/probationShare)
}

// pump starts as many queued prefetches as there is room for.
func (c *Cache) pump() {
	for p := range c.ahead.jobs {
		cl := speculative
		if Priority(p) == Stream {
			cl = streaming
		}
		for queue := &c.ahead.jobs[p]; len(*queue) > 0; (*queue)[0], *queue = nil, (*queue)[1:] {
			job := (*queue)[0]
			if job.ctx.Err() != nil {
				continue
			}
			o := c.acquire(job.version)
			if o.superseded || time.Since(o.failedAt) < time.Second {
				job.blocks = nil
			}
			job.blocks = c.claim(job.ctx, o, job.blocks, cl, job.run)
			c.release(o)
			if len(job.blocks) > 0 {
				return
			}
		}
	}
}
