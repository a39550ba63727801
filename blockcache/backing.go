package blockcache

import (
	"errors"
	"os"
	"time"
)

const (
	proofLife  = time.Hour
	proofRenew = 50 * time.Minute
	// proofWait is how long an open waits for a verification, after which it
	// reads through the daemon instead. Small files take much less.
	proofWait = 20 * time.Millisecond
)

// A proof says that a whole file matched its checksums while it had a stamp.
type proof struct {
	stamp   stamp
	at      time.Time // zero if there is no proof
	running chan struct{}
	began   time.Time
	counted bool // see readUnseen
}

// A Backing is a complete, verified cache file that the kernel may read
// directly. It is not evicted to make room until it is closed.
type Backing struct {
	cache *Cache
	file  *file
	os    *os.File
	stamp stamp
}

// SetPassthrough makes the cache verify whole files, so that File.Backing can hand them out.
func (c *Cache) SetPassthrough(on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exposing = on
}

// SampleFile opens a file on the cache's disk, to try passthrough with.
func (c *Cache) SampleFile() (*os.File, error) { return os.Open(c.dir.path("FORMAT")) }

// Backing returns the file for passthrough, or nil if it is not wholly cached
// and verified. A verification that is due is started.
func (f *File) Backing() *Backing {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	disk := f.obj.file
	for try := 0; try < 2 && c.exposing && disk != nil && disk.complete(); try++ {
		c.awaitProof(disk)
		if !disk.proven() {
			return nil
		}
		want := disk.proof.stamp
		c.mu.Unlock()
		file, got, err := c.dir.open(disk.id)
		c.mu.Lock()
		if err == nil && got == want && disk.proven() {
			disk.exposed = true
			disk.backings++
			c.readUnseen(disk)
			return &Backing{c, disk, file, got}
		}
		if err == nil {
			_ = file.Close() // only read
		}
		disk.proof.at = time.Time{}
	}
	return nil
}

func (f *file) proven() bool { return f.complete() && time.Since(f.proof.at) < proofLife }

// readUnseen counts the prefetched blocks of a passed-through file as read.
func (c *Cache) readUnseen(f *file) {
	if f.proof.counted {
		return
	}
	f.proof.counted = true
	for _, s := range f.slots {
		if s.heat.ahead != 0 {
			c.noteRead(f.obj, s.index*SlotSize, s.size())
		}
	}
}

// Fd returns the descriptor to register with the kernel.
func (b *Backing) Fd() uintptr { return b.os.Fd() }

// Trusted reports whether a new open may still use the backing.
func (b *Backing) Trusted() bool {
	now, err := stampOf(b.os)
	c := b.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.file.complete() && time.Since(b.file.proof.at) > proofRenew {
		c.startProof(b.file)
	}
	return err == nil && now == b.stamp && b.file.proven()
}

// Intact reports whether the backing's bytes are untouched, as they are after
// an eviction: unlinking moves only ctime.
func (b *Backing) Intact() bool {
	now, err := stampOf(b.os)
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	damaged := b.file.bytes != b.file.obj.version.Size
	return err == nil && !damaged && now.size == b.stamp.size && now.mtime == b.stamp.mtime &&
		(now.ctime == b.stamp.ctime || now.links == 0)
}

// Close must be called once.
func (b *Backing) Close() {
	_ = b.os.Close() // only read
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	b.file.backings--
}

// awaitProof renews an old proof in the background, and drops mu to wait
// briefly for a missing one.
func (c *Cache) awaitProof(f *file) {
	if time.Since(f.proof.at) > proofRenew {
		c.startProof(f)
	}
	running, wait := f.proof.running, proofWait-time.Since(f.proof.began)
	if f.proven() || running == nil || wait <= 0 {
		return
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-running:
	case <-time.After(wait):
	}
}

// verifyFilled verifies newly completed files that an open would not wait for,
// while nothing is being fetched.
func (c *Cache) verifyFilled() {
	if c.fetches > 0 {
		return
	}
	for f := range c.disk.filled {
		if c.exposing && f.complete() && !f.proven() && f.bytes > 16*SlotSize {
			c.startProof(f)
		}
	}
	clear(c.disk.filled)
}

func (c *Cache) startProof(f *file) {
	if f.proof.running != nil || c.closed {
		return
	}
	f.proof.running, f.proof.began = make(chan struct{}), time.Now()
	c.workers.Go(func() {
		c.verifier <- struct{}{}
		defer func() { <-c.verifier }()
		s, ok := c.verify(f)
		c.mu.Lock()
		defer c.mu.Unlock()
		if f.proof.at = (time.Time{}); ok && f.complete() {
			f.proof.stamp, f.proof.at = s, time.Now()
		}
		close(f.proof.running)
		f.proof.running = nil
	})
}

// verify reads all of f. The stamp is taken first, so any write from then on,
// ours or another's, makes the file differ from it.
func (c *Cache) verify(f *file) (stamp, bool) {
	v := f.obj.version
	file, s, err := c.dir.open(f.id)
	if err == nil {
		defer file.Close()
		if s.size > v.Size {
			c.count.corrupt.Add(1)
			c.warn("a cache file is too long and will be cut", errors.New(file.Name()))
		}
		s, err = restamp(file, s, v.Size)
	}
	// Not a kept descriptor: that may be of a file that this one has replaced.
	stamped := func(_ uint64, op func(fd int) error) error { return op(int(file.Fd())) }
	buf := getBuffer(min(v.Size, SlotSize))
	defer putBuffer(buf)
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(err, os.ErrNotExist) {
		c.count.corrupt.Add(1)
		c.dropFile(f)
	}
	ok := err == nil
	for i := int64(0); err == nil && i*SlotSize < v.Size; i++ {
		slot := f.slots[i]
		if c.closed || f.dropped || slot == nil {
			return s, false
		}
		ok = slot.held == slot.all() && c.readSlotFrom(stamped, slot, buf[:slot.size()], i*SlotSize) && ok
	}
	return s, ok
}
