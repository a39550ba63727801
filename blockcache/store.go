package blockcache

import (
	"container/list"
	"errors"
	"fmt"
	"io/fs"
	"time"
)

// A file is the sparse file that holds an object's blocks, each at its own
// offset. Once dropped it is never revived: the object gets a new one.
type file struct {
	id      uint64
	obj     *object
	slots   map[int64]*slot
	bytes   int64 // that its slots hold
	usedAt  time.Time
	touched time.Time
	dropped bool

	// exposed is set if the kernel may ever have mapped the file by passthrough.
	// A mapping outlives its open, and this process, and would read a hole as
	// zeros, so such a file is evicted only by unlinking it.
	exposed  bool
	backings int
	proof    proof
}

// A slot is one aligned MiB of a file, with the blocks that lie in it.
type slot struct {
	file  *file
	index int64
	room  chunks    // which may take space on the disk
	held  chunks    // those of room that can be read: written, and not found damaged
	sums  checksums // right for room; replaced, never edited
	heat  heat
	seq   uint64 // its place in its queue, for the index
	queue *queue
	place *list.Element // nil while parked
}

func (s *slot) size() int64 { return min(SlotSize, s.file.obj.version.Size-s.index*SlotSize) }

func (s *slot) blocks() []int64 {
	return Range{s.index * SlotSize, (s.index + 1) * SlotSize}.blocks(s.file.obj.version)
}

func (s *slot) all() chunks { return chunksFrom(0, s.size()) }

func (f *file) complete() bool { return !f.dropped && f.bytes == f.obj.version.Size }

func (f *file) pinned() bool { return time.Now().Before(f.obj.pinnedUntil) }

// slot returns the block's slot if it can be read.
func (o *object) slot(index int64) *slot {
	if o.file != nil {
		if s := o.file.slots[o.slotOf(index)]; s != nil && s.held.covers(o.chunksOf(index)) {
			return s
		}
	}
	return nil
}

// hold sets the chunks that can be read.
func (s *slot) hold(held chunks) {
	if !held.covers(s.held) {
		s.file.proof.at = time.Time{}
	}
	s.file.bytes += held.bytes(s.size()) - s.held.bytes(s.size())
	s.held = held
}

func (c *Cache) addFile(o *object, id uint64) *file {
	f := &file{id: id, obj: o, slots: make(map[int64]*slot, 1)}
	o.file = f
	c.disk.addFile(f)
	if c.tablets[o.tablet] == nil {
		c.tablets[o.tablet] = make(map[*file]struct{})
	}
	c.tablets[o.tablet][f] = struct{}{}
	return f
}

// dropFile forgets f now and has it unlinked soon.
func (c *Cache) dropFile(f *file) {
	if !f.dropped {
		c.disk.removeFile(f)
		c.unlist(f)
		c.settle(f.obj)
	}
}

func (c *Cache) unlist(f *file) {
	f.dropped, f.obj.file = true, nil
	if delete(c.tablets[f.obj.tablet], f); len(c.tablets[f.obj.tablet]) == 0 {
		delete(c.tablets, f.obj.tablet)
	}
	c.garbage = append(c.garbage, f)
	select {
	case c.sweep <- struct{}{}:
	default:
	}
}

// spoil handles a failed read of some chunks of s. The slot keeps its room, to be written
// again in place: writing the right bytes cannot hurt a mapping.
func (c *Cache) spoil(s *slot, read chunks, cause error) {
	if s.file.dropped || !s.held.covers(read) {
		return // evicted under the reader
	}
	c.count.corrupt.Add(1)
	c.warn("a cached block is damaged and will be fetched again", fmt.Errorf("%s: %w", s.file.obj.version, cause))
	s.hold(0)
	if errors.Is(cause, fs.ErrNotExist) {
		c.dropFile(s.file)
	}
}
