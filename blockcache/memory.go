package blockcache

import (
	"container/list"
	"context"
	"time"
)

// A resident is a block in memory, or one that a fetch has promised.
//
// It stays after its write until it has been read through, so that readers of
// a cold file neither wait for the disk nor depend on it.
type resident struct {
	obj   *object
	index int64
	state residentState

	fetch *Fetch
	ready chan struct{} // closed once block or err is set
	block *Block
	err   error

	written chan struct{} // closed once the write has ended, well or not
	waiters int
	heat    heat
	warmed  bool
	idle    *list.Element
	since   time.Time // when it became idle
}

type residentState uint8

const (
	fetching  residentState = iota
	unwritten               // delivered, and queued for the disk
	stored                  // on disk too
	unstored                // the disk did not take it
	gone
)

// idleLife is how long a block that nobody finishes reading stays in memory.
const idleLife = 30 * time.Second

// memory is the one budget for blocks in flight, unwritten and idle.
type memory struct {
	limit, used int64
	idle        list.List     // of *resident, oldest first
	freed       chan struct{} // closed when used falls or a block becomes idle
}

// A class is a reason to fetch. Each may use only so much of the memory, which
// leaves a share that only the more urgent ones can take.
type class uint8

const (
	demand     class = iota
	wideDemand       // a miss that fills its slots if it goes to S3
	peerFill
	peek
	warmUp
	speculative
	streaming
)

func (cl class) ahead() bool { return cl == speculative || cl == streaming }

// share lends blocks half of the memory that the index has not needed yet.
func (c *Cache) share(cl class) int64 {
	limit := c.memory.limit + max(0, c.disk.metaLimit-c.disk.meta)/2
	switch cl {
	case demand, wideDemand:
		return limit
	case peerFill, peek:
		return limit * 7 / 8
	default:
		return limit * 3 / 4
	}
}

func memoryCost(o *object, index int64) int64 { return 1 << sizeClass(o.blockLen(index)) }

// fits reports whether a class may take n bytes, after freeing idle blocks.
func (c *Cache) fits(cl class, n int64) bool {
	limit := c.share(cl) - n
	for e := c.memory.idle.Front(); e != nil && c.memory.used > limit; {
		r := e.Value.(*resident)
		e = e.Next()
		// With a full disk, memory holds the only copy: reading further ahead
		// must not push out what was read ahead.
		if r.waiters == 0 && (!cl.ahead() || r.state == stored || time.Since(r.since) > time.Second) {
			c.forget(r)
			c.settle(r.obj)
		}
	}
	return c.memory.used <= limit
}

// awaitMemory drops mu until memory may have been freed.
func (c *Cache) awaitMemory(ctx context.Context) error {
	if c.memory.freed == nil {
		c.memory.freed = make(chan struct{})
	}
	return c.await(ctx, c.memory.freed)
}

// await drops mu until event, ctx or the cache ends.
func (c *Cache) await(ctx context.Context, event <-chan struct{}) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return errClosed
	}
}

func (m *memory) wake() {
	if m.freed != nil {
		close(m.freed)
		m.freed = nil
	}
}

// forget takes a resident out of memory. Its caller settles the object.
func (c *Cache) forget(r *resident) {
	if r.state == gone {
		return
	}
	if r.state == unstored && r.heat.ahead != 0 {
		c.count.prefetchDropped.Add(r.obj.blockLen(r.index))
	}
	if r.idle != nil {
		c.memory.idle.Remove(r.idle)
	}
	if r.block != nil {
		r.block.Release()
	}
	r.state, r.block, r.idle = gone, nil, nil
	if delete(r.obj.resident, r.index); len(r.obj.resident) == 0 {
		r.obj.resident = nil
	}
	c.memory.used -= memoryCost(r.obj, r.index)
	c.memory.wake()
}

// rest is called when a resident's write or one of its reads has ended. It
// frees the block if memory no longer helps anyone.
func (c *Cache) rest(r *resident) {
	if r.state != stored && r.state != unstored || r.waiters > 0 {
		return
	}
	if s := r.obj.slot(r.index); s != nil && (r.warmed || s.heat.read.covers(r.obj.chunksOf(r.index))) {
		c.forget(r)
		return
	}
	if r.idle == nil {
		r.idle, r.since = c.memory.idle.PushBack(r), time.Now()
	}
	c.memory.wake()
}

func (c *Cache) expireIdle() {
	for e := c.memory.idle.Front(); e != nil; {
		r := e.Value.(*resident)
		if e = e.Next(); time.Since(r.since) < idleLife {
			return
		}
		if r.waiters == 0 {
			c.forget(r)
			c.settle(r.obj)
		}
	}
}
