package blockcache

import (
	"time"
)

// evict frees room for need bytes, within the size limit and above the disk's
// floor, and reports whether there is room now.
func (c *Cache) evict(need int64, spareMain bool) bool {
	c.diskMu.Lock()
	defer c.diskMu.Unlock()
	c.unlinkGarbage()
	// A little more than is needed, so that a full cache evicts in batches.
	slack := min(c.cfg.Size/128, 16*SlotSize)
	spare := c.dir.spare()

	c.mu.Lock()
	var holes []hole
	freed, short := int64(0), max(c.disk.used+need-c.disk.limit, need-spare)
	if short > 0 {
		short += slack
	}
	metaGoal := c.disk.metaLimit
	if c.disk.meta >= metaGoal {
		metaGoal -= metaGoal / 128
	}
	c.disk.unpark()
	for freed < short || c.disk.meta >= metaGoal {
		s, only := c.disk.victim(spareMain)
		if s == nil {
			break
		}
		if only != 0 {
			before := s.diskCost()
			s.hold(s.held &^ only)
			c.disk.resize(s, s.room&^only)
			s.heat.read, s.heat.once = s.heat.read&^only, s.heat.once&^only
			freed += before - s.diskCost()
			holes = append(holes, hole{s, only})
			continue
		}
		if f := s.file; f.exposed || len(f.slots) == 1 {
			freed += f.diskCost()
			c.dropFile(f)
			continue
		}
		freed += s.diskCost()
		s.hold(0)
		c.disk.dequeue(s)
		delete(s.file.slots, s.index)
		c.disk.used -= s.diskCost() // no writer can take the room before the punch
		holes = append(holes, hole{s, s.all()})
	}
	c.mu.Unlock()

	c.count.evicted.Add(freed)
	c.punch(holes)
	c.unlinkGarbage()
	spare = c.dir.spare()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.disk.hasRoom(need) && need <= spare
}

func (f *file) diskCost() (n int64) {
	for _, s := range f.slots {
		n += s.diskCost()
	}
	return n
}

type hole struct {
	slot   *slot
	chunks chunks
}

// punch needs diskMu. Bytes go before their records, as they came after them.
func (c *Cache) punch(holes []hole) {
	var emptied [][]byte
	var shrunk []*slot
	for _, h := range holes {
		s := h.slot
		if err := c.dir.punch(s.file.id, s.index, h.chunks); err != nil {
			c.mu.Lock()
			c.dropFile(s.file)
			c.mu.Unlock()
		}
		if h.chunks == s.all() {
			emptied = append(emptied, slotKey(s.file.id, s.index))
		} else {
			shrunk = append(shrunk, s)
		}
	}
	_ = c.save(shrunk, nil) // a record without its bytes fails its checksum
	c.index.delete(emptied)
}

// unlinkGarbage needs diskMu.
func (c *Cache) unlinkGarbage() {
	c.mu.Lock()
	garbage := c.garbage
	c.garbage = nil
	c.mu.Unlock()
	var keys [][]byte
	var freed int64
	for _, f := range garbage {
		if err := c.dir.unlink(f.id); err != nil {
			c.warn("cannot remove a cache file", err)
			continue
		}
		freed += f.diskCost()
		keys = append(keys, fileKey(f.id))
		for i := range f.slots {
			keys = append(keys, slotKey(f.id, i))
		}
	}
	if len(garbage) > 0 {
		c.dir.kept.letGo()
	}
	c.index.delete(keys)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disk.used -= freed
}

func (c *Cache) collect() {
	c.diskMu.Lock()
	defer c.diskMu.Unlock()
	c.unlinkGarbage()
}

// maintain does the work that no reader waits for.
func (c *Cache) maintain() {
	c.removeOrphans()
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for n := 1; ; {
		select {
		case <-c.ctx.Done():
			return
		case <-c.sweep:
			c.collect()
			continue
		case <-tick.C:
			n++
		}
		c.dir.kept.letGo()
		c.mu.Lock()
		c.expireIdle()
		c.expireUnread()
		c.verifyFilled()
		c.pump()
		c.mu.Unlock()
		if n%10 == 0 {
			c.tidy()
		}
	}
}

// tidy keeps the disk's floor free when others fill it, and records heat.
func (c *Cache) tidy() {
	if c.dir.spare() < 0 {
		c.evict(0, false)
	}
	c.collect()
	c.saveDirty()
}

// expireUnread counts the prefetched blocks that nobody came for.
func (c *Cache) expireUnread() {
	for q := &c.disk.unread; len(*q) > 0; (*q)[0], *q = (unreadSlot{}), (*q)[1:] {
		u := (*q)[0]
		if unread := u.slot.heat.ahead & u.chunks; unread != 0 {
			if time.Since(u.since) < idleLife {
				return
			}
			c.count.prefetchDropped.Add(unread.bytes(u.slot.size()))
		}
	}
}
