package blockcache

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"time"
)

const (
	maxWriters = 2
	// A disk that takes slowWrite for a slot would hold a stream back. Writes
	// then go to the page cache for a while, since that absorbs a burst.
	slowWrite, slowDiskPause = 6 * time.Millisecond, 10 * time.Second
)

// A batch is adjacent unwritten blocks of one slot and one fetch.
type batch []*resident

func (b batch) start() int64 { return b[0].index * b[0].obj.blockSize }

func (b batch) chunks() (all chunks) {
	for _, r := range b {
		all |= r.obj.chunksOf(r.index)
	}
	return all
}

type writeQueue struct {
	queue   []batch
	pending int64 // blocks that have arrived, and whose write has not ended
	writers int

	directTook time.Duration // by recent writes that passed the page cache by
	slowAt     time.Time
}

func (q *writeQueue) noteDirect(took time.Duration) {
	if q.directTook += (min(took, 3*slowWrite) - q.directTook) / 32; q.directTook > slowWrite {
		q.slowAt, q.directTook = time.Now(), slowWrite/2
	}
}

func (c *Cache) enqueueWrite(b batch) {
	b[0].obj.refs++
	c.writes.queue = append(c.writes.queue, b)
	if c.writes.writers < maxWriters {
		c.writes.writers++
		c.workers.Go(c.writeQueued)
	}
}

func (c *Cache) writeQueued() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.writes.queue) > 0 {
		b := c.writes.queue[0]
		c.writes.queue[0], c.writes.queue = nil, c.writes.queue[1:]
		c.mu.Unlock()
		err := c.write(b)
		c.mu.Lock()
		for _, r := range b {
			if err != nil {
				r.state, r.err = unstored, err
				c.count.notStored.Add(1)
				c.warn("blocks are not being cached; reads go on, more slowly", err)
				c.rest(r)
			}
			close(r.written)
			c.writes.pending--
		}
		c.release(b[0].obj)
		c.pump()
	}
	c.writes.writers--
}

var errNoRoom = errors.New("no room in the cache: its disk is full, or all that it holds is pinned or open")

// write puts a batch on disk, evicting others if need be.
func (c *Cache) write(b batch) error {
	data, size := make([][]byte, len(b)), int64(0)
	for i, r := range b {
		data[i], size = r.block.Data, size+int64(len(r.block.Data))
	}
	for {
		written, err := c.writeIfRoom(b, data, diskCost(size))
		if written || err != nil {
			return err
		}
		if !c.evict(diskCost(size), b[0].warmed) {
			return errNoRoom
		}
	}
}

func (c *Cache) writeIfRoom(b batch, data [][]byte, need int64) (written bool, err error) {
	c.diskMu.RLock()
	defer c.diskMu.RUnlock()
	if need > c.dir.spare() {
		return false, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.makeRoom(b, need)
	if s == nil {
		return false, nil
	}
	f := s.file
	// Until a block is readable, no writer can know that the file and its record exist.
	first := f.bytes == 0
	var files []*file
	if first {
		files = append(files, f)
	}
	// A long stream's reader has these bytes in the kernel's pages already, and
	// a second copy there would cost a fifth of the fill's time.
	direct := b[0].fetch.class == streaming && time.Since(c.writes.slowAt) > slowDiskPause

	// The record goes first, so the index accounts for the bytes on disk
	// whenever the process dies. A record without its bytes fails its checksum.
	c.mu.Unlock()
	err = c.save([]*slot{s}, files)
	began := time.Now()
	if err == nil {
		err = c.dir.write(f.id, b.start(), data, first, direct)
	}
	took := time.Since(began)
	c.mu.Lock()
	if direct {
		c.writes.noteDirect(took)
	}
	if errors.Is(err, fs.ErrNotExist) && !first {
		c.dropFile(f) // deleted from outside; start a new one
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if c.peers != nil {
		c.peers.Gained(f.obj.tablet)
	}
	if !f.dropped {
		s.hold(s.held | b.chunks())
		s.heat.ahead, f.usedAt = s.heat.ahead&^b.chunks(), time.Now()
		for _, r := range b {
			s.heat.add(r.heat)
		}
		c.disk.noteWritten(s, b.chunks(), b[0].warmed)
	}
	for _, r := range b {
		r.state = stored
		c.rest(r)
	}
	return true, nil
}

// makeRoom returns b's slot with b's room and checksums in it, or nil if the cache is full.
func (c *Cache) makeRoom(b batch, need int64) *slot {
	o, index := b[0].obj, b.start()/SlotSize
	var s *slot
	if o.file != nil {
		s = o.file.slots[index]
	}
	if (s == nil || !s.room.covers(b.chunks())) && !c.disk.hasRoom(need) {
		return nil
	}
	if o.file == nil {
		c.addFile(o, rand.Uint64())
	}
	if s == nil {
		s = &slot{file: o.file, index: index}
		c.disk.admit(s, b[0].warmed)
	}
	c.disk.grow(s, b.chunks())
	sums := make(checksums, sumsLen(s.size()))
	copy(sums, s.sums)
	for _, r := range b {
		copy(sums.from(r.index*o.blockSize), r.block.sums)
	}
	s.sums = sums
	return s
}
