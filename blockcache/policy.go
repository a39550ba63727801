package blockcache

import (
	"container/list"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pcfs/s3src"
)

const (
	// probationShare is the part of the cache, one in so many, that new blocks
	// may claim from hot ones.
	probationShare = 5
	maxHits        = 3
)

// heat is what readers have done with a slot, or with a block not yet in one.
type heat struct {
	read  chunks // since the last hit
	once  chunks // read at some time
	twice chunks
	ahead chunks // of blocks that were prefetched, and not yet read
	hits  uint8  // reads of bytes that had been read before
}

func (h *heat) add(other heat) {
	*h = heat{h.read | other.read, h.once | other.once, h.twice | other.twice, h.ahead | other.ahead, max(h.hits, other.hits)}
}

// note records a read and reports whether it was the first hit. Reading a slot
// piece by piece is one use, not many.
func (h *heat) note(read chunks) bool {
	h.twice |= h.once & read
	h.once |= read
	if h.read&read == 0 {
		h.read |= read
		return false
	}
	h.read, h.hits = read, min(h.hits+1, maxHits)
	return h.hits == 1
}

// favour makes chunks as hot as can be.
func (h *heat) favour(c chunks) { h.add(heat{once: c, twice: c, hits: maxHits}) }

// policy accounts for the disk and chooses what leaves it, by S3-FIFO. A new
// slot waits in probation and moves to main only if it is read again, so a
// scan of any size displaces at most probation's share. A slot that returns
// soon after its eviction skips probation, so a new working set gets in.
//
// A hot slot that gains blocks returns to probation, and leaves those that were
// not read again behind. Otherwise a scan would reach main through a hot column.
type policy struct {
	limit, used     int64 // used counts dropped files until they are unlinked
	metaLimit, meta int64
	slots, files    int64
	probation, main queue
	seq, savedSeq   uint64
	ghosts          *simplelru.LRU[ghost, struct{}]
	parked, pinned  map[*file]struct{}
	filled          map[*file]struct{}
	dirtySlots      map[*slot]struct{}
	unread          []unreadSlot // prefetched blocks, oldest first
}

type queue struct {
	slots list.List // of *slot, oldest first
	bytes int64
}

type ghost struct {
	object uint64
	index  int64
}

type unreadSlot struct {
	slot   *slot
	chunks chunks
	since  time.Time
}

func newPolicy(limit, metaLimit int64) policy {
	ghosts, _ := simplelru.NewLRU[ghost, struct{}](1, nil) // fails only for a size below one
	return policy{
		limit: limit, metaLimit: metaLimit, ghosts: ghosts,
		parked: map[*file]struct{}{}, pinned: map[*file]struct{}{},
		filled: map[*file]struct{}{}, dirtySlots: map[*slot]struct{}{},
	}
}

func diskCost(n int64) int64 { return ceilDiv(n, pageSize) * pageSize }

func (s *slot) diskCost() int64 { return diskCost(s.room.bytes(s.size())) }

// slotCost and fileCost estimate the memory of the structures, map entries and
// ghost behind each.
func slotCost(slotLen int64) int64   { return 300 + int64(sumsLen(slotLen)) }
func fileCost(v s3src.Version) int64 { return 700 + int64(len(v.Key)) }

func (p *policy) hasRoom(n int64) bool { return p.used+n <= p.limit && p.meta < p.metaLimit }

func (p *policy) addFile(f *file) {
	p.files++
	p.meta += fileCost(f.obj.version)
	if f.pinned() {
		p.pinned[f] = struct{}{}
	}
}

// removeFile leaves f.slots for the unlink, which gives their room back.
func (p *policy) removeFile(f *file) {
	for _, s := range f.slots {
		p.dequeue(s)
	}
	p.files--
	p.meta -= fileCost(f.obj.version)
	for _, set := range []map[*file]struct{}{p.parked, p.pinned, p.filled} {
		delete(set, f)
	}
}

// admit gives a new slot its room.
func (p *policy) admit(s *slot, hot bool) {
	s.file.slots[s.index] = s
	p.used += s.diskCost()
	p.meta += slotCost(s.size())
	p.slots++
	if hot || p.ghosts.Len() > 0 && p.ghosts.Remove(ghostOf(s)) {
		p.push(&p.main, s)
	} else {
		p.push(&p.probation, s)
	}
}

// grow gives an admitted slot room for more chunks.
func (p *policy) grow(s *slot, more chunks) {
	if s.queue == &p.main && s.heat.hits > 0 && !s.room.covers(more) {
		p.lift(s)
		p.push(&p.probation, s)
	}
	p.resize(s, s.room|more)
}

func (p *policy) resize(s *slot, room chunks) {
	before := s.diskCost()
	s.room = room
	if p.used += s.diskCost() - before; s.place != nil {
		s.queue.bytes += s.diskCost() - before
	}
}

func (p *policy) noteWritten(s *slot, written chunks, warmed bool) {
	if warmed {
		s.heat.favour(written)
	}
	if s.heat.ahead&written != 0 {
		p.unread = append(p.unread, unreadSlot{s, written, time.Now()})
	}
	if s.file.complete() {
		p.filled[s.file] = struct{}{}
	}
}

func (p *policy) dequeue(s *slot) {
	p.lift(s)
	p.meta -= slotCost(s.size())
	p.slots--
	delete(p.dirtySlots, s)
}

func (p *policy) push(q *queue, s *slot) {
	p.seq++
	s.queue, s.place, s.seq = q, q.slots.PushBack(s), p.seq
	q.bytes += s.diskCost()
}

func (p *policy) lift(s *slot) {
	if s.place != nil {
		s.queue.slots.Remove(s.place)
		s.queue.bytes -= s.diskCost()
		s.place = nil
	}
}

func (p *policy) markDirty(s *slot) { p.dirtySlots[s] = struct{}{} }

// touchFile stands in for the reads that the kernel will serve by itself, from
// its pages or by passthrough. Opening a wholly cached file counts as reading
// it; opening another keeps its hot blocks hot.
func (p *policy) touchFile(f *file, onlyReader bool) {
	now := time.Now()
	f.usedAt = now
	// Walking a large file at every open would cost more than the reads.
	if !onlyReader || len(f.slots) > 1024 && now.Sub(f.touched) < time.Second {
		return
	}
	f.touched = now
	whole := f.complete()
	for _, s := range f.slots {
		read := s.held &^ s.heat.ahead
		if !whole && s.heat.twice != 0 {
			read = s.heat.twice
		}
		if (whole || s.heat.hits > 0 || s.queue == &p.main) && s.heat.note(read) {
			p.markDirty(s)
		}
	}
}

// victim returns the next slot to evict, or nil if none may go. If only some of
// its chunks are to go, it returns those too. With spareMain it takes from main
// only once probation is empty.
func (p *policy) victim(spareMain bool) (_ *slot, only chunks) {
	for {
		q := &p.main
		held := p.probation.bytes + p.main.bytes
		if p.probation.bytes > 0 && (spareMain || p.probation.bytes > held/probationShare) {
			q = &p.probation
		}
		if q.slots.Len() == 0 {
			return nil, 0
		}
		s := q.slots.Front().Value.(*slot)
		switch {
		case s.file.pinned() || s.file.backings > 0:
			p.lift(s)
			p.parked[s.file] = struct{}{}
		case s.heat.hits > 0 && s.held != 0:
			if q == &p.main {
				s.heat.hits--
			}
			p.lift(s)
			p.push(&p.main, s)
			if cold := s.cold(); q == &p.probation && cold != 0 && cold != s.room && !s.file.exposed {
				return s, cold
			}
		default:
			if q == &p.probation && s.heat.read != 0 {
				p.ghosts.Resize(int(max(1, p.slots)))
				p.ghosts.Add(ghostOf(s), struct{}{})
			}
			return s, 0
		}
	}
}

// cold returns the room of the blocks of which nothing was read twice.
func (s *slot) cold() chunks {
	o, cold := s.file.obj, s.room
	for _, i := range s.blocks() {
		if block := o.chunksOf(i); s.heat.twice&block != 0 {
			cold &^= block
		}
	}
	return cold
}

// unpark queues again the blocks of files that are no longer pinned or open.
func (p *policy) unpark() {
	for f := range p.parked {
		if f.pinned() || f.backings > 0 {
			continue
		}
		for _, s := range f.slots {
			if s.place == nil {
				p.push(s.queue, s)
			}
		}
		delete(p.parked, f)
	}
}

func ghostOf(s *slot) ghost {
	v := s.file.obj.version
	return ghost{uint64(crc([]byte(v.Key)))<<32 | uint64(crc([]byte(v.ETag))), s.index}
}
