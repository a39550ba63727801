package blockcache

import (
	"context"
	"errors"
	"time"

	"pcfs/s3src"
)

// A File is one open version. It gives that version's bytes or an error.
type File struct {
	// KeepPages is false when the caller should drop the kernel's pages of the
	// file. Reads that they served would never reach the cache, which would then
	// take a partly cached file that is read again and again for one read once.
	KeepPages bool

	cache *Cache
	obj   *object
}

// Open opens v for a reader, who takes it to be its key's current version.
func (c *Cache) Open(v s3src.Version) *File {
	c.mu.Lock()
	o := c.acquire(v)
	c.supersede(v)
	f, disk := &File{cache: c, obj: o, KeepPages: true}, o.file
	if o.opens++; disk == nil {
		c.mu.Unlock()
		return f
	}
	if o.opens == 1 && o.unproven && !disk.complete() {
		o.unproven, f.KeepPages = false, false
	}
	c.disk.touchFile(disk, o.opens == 1)
	c.mu.Unlock()
	c.dir.kept.letGoOf(disk.id)
	return f
}

// Close must be called once.
func (f *File) Close() {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	f.obj.opens--
	c.release(f.obj)
}

// Begin fetches a range if nothing of the file is cached, and waits for the
// reply to start. So an open usually finds a replaced object, at no extra
// round trip, while the kernel can still retry it unseen.
func (f *File) Begin(ctx context.Context, first Range) error {
	c, o, blocks := f.cache, f.obj, first.blocks(f.obj.version)
	c.mu.Lock()
	defer c.mu.Unlock()
	for o.version.Size > 0 && !o.holdsAny() {
		if left := c.claim(c.ctx, o, blocks, demand, StripeSize); len(left) > 0 {
			if err := c.awaitMemory(ctx); err != nil {
				return err
			}
			continue
		}
		fetch := o.resident[blocks[0]].fetch
		if err := c.await(ctx, fetch.begun); err != nil {
			return err
		}
		if !errors.Is(fetch.err, context.Canceled) {
			return fetch.err
		}
	}
	return nil
}

func (o *object) holdsAny() bool {
	for _, r := range o.resident {
		if r.block != nil {
			return true
		}
	}
	return o.file != nil && o.file.bytes > 0
}

// A View is the result of a read. Its parts are valid until Release.
type View struct {
	Parts  [][]byte
	blocks []*Block
}

// CopyTo joins the parts in buf, which may be the one that Read was given.
func (v View) CopyTo(buf []byte) (n int) {
	for _, part := range v.Parts {
		n += copy(buf[n:], part)
	}
	return n
}

// Release must be called once.
func (v View) Release() {
	for _, b := range v.blocks {
		b.Release()
	}
}

// Read returns len(buf) bytes from off, or as many as the file has. Each part is
// in its place in buf, or in the cache's own memory where that saves a copy.
// Unless exact is set, a miss that goes to S3 fills the slots that it touches.
func (f *File) Read(ctx context.Context, buf []byte, off int64, exact bool) (View, error) {
	if exact {
		return f.cache.read(ctx, f.obj, buf, off, demand)
	}
	return f.cache.read(ctx, f.obj, buf, off, wideDemand)
}

func (c *Cache) read(ctx context.Context, o *object, buf []byte, off int64, cl class) (view View, err error) {
	end := min(off+int64(len(buf)), o.version.Size)
	for at := off; at < end; {
		part, b, err := c.readPart(ctx, o, buf[at-off:end-off], at, cl)
		if err != nil {
			view.Release()
			return View{}, err
		}
		if view.Parts = append(view.Parts, part); b != nil {
			view.blocks = append(view.blocks, b)
		}
		at += int64(len(part))
	}
	return view, nil
}

// readPart returns some of the bytes from off: in buf if they are on disk, or in
// a retained block. A miss fetches all that buf needs.
func (c *Cache) readPart(ctx context.Context, o *object, buf []byte, off int64, cl class) ([]byte, *Block, error) {
	index := off / o.blockSize
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if r := o.resident[index]; r != nil {
			b, err := c.join(ctx, r)
			if err != nil {
				return nil, nil, err
			}
			if b == nil {
				continue
			}
			part := b.Data[off%o.blockSize:]
			if part = part[:min(len(part), len(buf))]; cl != peek {
				c.noteRead(o, off, int64(len(part)))
			}
			c.rest(r)
			return part, b, nil
		} else if s := o.slot(index); s != nil {
			part := buf[:min(int64(len(buf)), s.held.runFrom(off))]
			if !c.readSlot(s, part, off) {
				continue
			}
			if cl != peek {
				c.noteRead(o, off, int64(len(part)))
				c.count.diskBytes.Add(int64(len(part)))
			}
			return part, nil, nil
		} else if c.claim(c.ctx, o, Range{off, off + int64(len(buf))}.blocks(o.version), cl, 2*SlotSize); !o.has(index) {
			if err := c.awaitMemory(ctx); err != nil {
				return nil, nil, err
			}
		}
	}
}

// join waits for a resident's block and retains it. With neither block nor
// error, the fetch was abandoned or the block evicted, and the caller looks again.
func (c *Cache) join(ctx context.Context, r *resident) (*Block, error) {
	if r.state == fetching {
		r.waiters++
		err := c.await(ctx, r.ready)
		r.waiters--
		if err != nil {
			c.rest(r)
			return nil, err
		}
	}
	if r.block != nil {
		r.block.Retain()
		return r.block, nil
	}
	if errors.Is(r.err, context.Canceled) {
		return nil, nil
	}
	return nil, r.err
}

// readSlot drops mu to read and check bytes of s, from an offset of the object.
// On failure the caller looks again.
func (c *Cache) readSlot(s *slot, part []byte, off int64) bool {
	return c.readSlotFrom(c.dir.withKept, s, part, off)
}

func (c *Cache) readSlotFrom(with func(id uint64, op func(fd int) error) error, s *slot, part []byte, off int64) bool {
	sums, end := s.sums, s.index*SlotSize+s.size()
	c.mu.Unlock()
	err := with(s.file.id, func(fd int) error { return readChecked(fd, off, part, sums, end) })
	c.mu.Lock()
	// Each write replaces the checksums, and may have filled a hole that we read.
	if err != nil && &s.sums[0] == &sums[0] {
		c.spoil(s, chunksFrom(off-off%chunkSize, off%chunkSize+int64(len(part))), err)
	}
	return err == nil
}

// noteRead takes bytes of one slot if they are on disk, or else of one block.
func (c *Cache) noteRead(o *object, off, n int64) {
	var h *heat
	first, last := off/o.blockSize, (off+n-1)/o.blockSize
	s := o.slot(first)
	if s != nil {
		h = &s.heat
	} else if r := o.resident[first]; r != nil {
		h = &r.heat
	} else {
		return
	}
	for i := first; i <= last; i++ {
		block := o.chunksOf(i)
		if h.ahead&block != 0 {
			h.ahead &^= block
			c.count.prefetchUsed.Add(o.blockLen(i))
		}
		if h.once&block == 0 {
			o.unproven = true
		}
	}
	if h.note(chunksFrom(off, n)) && s != nil {
		c.disk.markDirty(s)
	}
	if s != nil {
		s.file.usedAt = time.Now()
	}
}
