package blockcache

import (
	"context"
	"fmt"
	"slices"

	"pcfs/s3src"
)

// Serve passes blocks of v to send, in order, for a peer. Without fill it
// skips those that this node does not hold; with fill it reads them from S3
// and caches them. It never waits on another peer.
//
// send takes over one reference to each block. Until it is released or ctx
// ends, a block counts against the memory set aside for peers.
func (c *Cache) Serve(ctx context.Context, v s3src.Version, blocks []int64, fill bool, send func(*Block) error) error {
	for _, i := range blocks {
		if i < 0 || i >= BlockCount(v) {
			return fmt.Errorf("%s has no block %d", v, i)
		}
	}
	c.mu.Lock()
	o := c.acquire(v)
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.release(o)
	}()
	for at := range blocks {
		b, err := c.serveFirst(ctx, o, blocks[at:], fill)
		if b != nil {
			err = send(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// serveFirst returns blocks[0], or nil on a miss. A fill starts the rest too.
func (c *Cache) serveFirst(ctx context.Context, o *object, blocks []int64, fill bool) (*Block, error) {
	index := blocks[0]
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if fill {
			c.claim(c.ctx, o, blocks, peerFill, StripeSize)
			o.hurry(blocks)
		}
		r, s := o.resident[index], o.slot(index)
		switch {
		case r != nil && (fill || r.block != nil):
			b, err := c.join(ctx, r)
			c.rest(r)
			if b != nil || err != nil {
				return b, err
			}
		case s != nil:
			if b, err := c.serveStored(ctx, s, index); b != nil || err != nil {
				return b, err
			}
		case !fill:
			return nil, nil
		default:
			if err := c.awaitMemory(ctx); err != nil {
				return nil, err
			}
		}
	}
}

func (o *object) hurry(blocks []int64) {
	for _, i := range blocks {
		if r := o.resident[i]; r != nil && r.state == fetching {
			closeOnce(r.fetch.hurried)
		}
	}
}

// serveStored drops mu to read a whole block. A peer's read does not make the
// block hot: another node's scan must not displace this node's working set.
func (c *Cache) serveStored(ctx context.Context, s *slot, index int64) (*Block, error) {
	o := s.file.obj
	cost, off := memoryCost(o, index), index*o.blockSize
	c.mu.Unlock()
	err := c.serving.Acquire(ctx, cost)
	c.mu.Lock()
	if err != nil {
		return nil, err
	}
	b := NewBlock(o.version, index)
	// A transport may drop a broken stream's blocks without releasing them.
	stop := context.AfterFunc(ctx, func() { c.serving.Release(cost) })
	b.sums, b.freed = s.sums.from(off)[:sumsLen(int64(len(b.Data)))], func() {
		if stop() {
			c.serving.Release(cost)
		}
	}
	if !c.readSlot(s, b.Data, off) {
		b.Release()
		return nil, nil
	}
	return b, nil
}

// Holds reports whether any block of a tablet is on disk.
func (c *Cache) Holds(tablet int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.tablets[tablet]) > 0
}

// Hot returns the cached blocks of a tablet, less those that were fetched ahead
// and never read. The most recently used file comes first.
func (c *Cache) Hot(tablet int64) []Selection {
	c.mu.Lock()
	defer c.mu.Unlock()
	var files []*file
	for f := range c.tablets[tablet] {
		if !f.obj.superseded {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b *file) int { return b.usedAt.Compare(a.usedAt) })
	var hot []Selection
	for _, f := range files {
		var blocks []int64
		for _, s := range f.slots {
			for _, block := range s.blocks() {
				if (s.held &^ s.heat.ahead).covers(f.obj.chunksOf(block)) {
					blocks = append(blocks, block)
				}
			}
		}
		if slices.Sort(blocks); len(blocks) > 0 {
			hot = append(hot, Selection{f.obj.version, blocks})
		}
	}
	return hot
}
