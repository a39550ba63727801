package blockcache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"pcfs/s3src"
)

// The index's records. Integers are big-endian, so that a file's
// record sorts just before those of its slots. Each value ends with a CRC-32C
// of the key and the rest of the value.
//
//	id:8          size:8 pinned-until:8 bucket NUL etag NUL key
//	id:8 index:8  seq:8 hot:1 checksums [chunks:8]
//
// The set of chunks is left out of a full slot, the only kind that format 1 had.

var be = binary.BigEndian

func fileKey(id uint64) []byte { return be.AppendUint64(make([]byte, 0, 16), id) }

func slotKey(id uint64, index int64) []byte { return be.AppendUint64(fileKey(id), uint64(index)) }

func sealRecord(key, value []byte) record {
	return record{key, be.AppendUint32(value, crc(key)^crc(value))}
}

func openRecord(key, value []byte) (body []byte, ok bool) {
	n := len(value) - 4
	if n < 0 || be.Uint32(value[n:]) != crc(key)^crc(value[:n]) {
		return nil, false
	}
	return value[:n], true
}

func fileRecord(f *file) record {
	v := f.obj.version
	value := be.AppendUint64(nil, uint64(v.Size))
	value = be.AppendUint64(value, uint64(max(0, f.obj.pinnedUntil.UnixMilli())))
	return sealRecord(fileKey(f.id), append(value, v.Bucket+"\x00"+v.ETag+"\x00"+v.Key...))
}

func parseFileRecord(body []byte) (v s3src.Version, pinnedUntil time.Time, ok bool) {
	if len(body) < 16 {
		return v, pinnedUntil, false
	}
	names := strings.SplitN(string(body[16:]), "\x00", 3)
	if len(names) != 3 {
		return v, pinnedUntil, false
	}
	v = s3src.Version{Bucket: names[0], ETag: names[1], Key: names[2], Size: int64(be.Uint64(body))}
	return v, time.UnixMilli(int64(be.Uint64(body[8:]))), v.Size > 0 && v.Size < 1<<60
}

func slotRecord(s *slot) record {
	value := be.AppendUint64(make([]byte, 0, 21+len(s.sums)), s.seq)
	value = append(append(value, s.heat.hits), s.sums...)
	if s.room != s.all() {
		value = be.AppendUint64(value, uint64(s.room))
	}
	return sealRecord(slotKey(s.file.id, s.index), value)
}

func parseSlotRecord(f *file, index int64, body []byte) *slot {
	if index < 0 || index >= ceilDiv(f.obj.version.Size, SlotSize) {
		return nil
	}
	s := &slot{file: f, index: index}
	end := 9 + sumsLen(s.size())
	switch len(body) {
	case end:
		s.room = s.all()
	case end + 8:
		s.room = chunks(be.Uint64(body[end:]))
	}
	if s.room == 0 || !s.all().covers(s.room) {
		return nil
	}
	s.seq, s.sums = be.Uint64(body), bytes.Clone(body[9:end])
	// Which chunks were read is not recorded. The first stands for the latest read.
	if s.heat = (heat{hits: min(body[8], maxHits), read: s.room & -s.room, once: s.room}); s.heat.hits > 0 {
		s.heat.twice = s.room
	}
	return s
}

// A loader rebuilds the cache's state from records in key order.
type loader struct {
	cache *Cache
	files []*file
	slots []*slot
	junk  [][]byte // keys of records that describe nothing
}

func (l *loader) visit(key, value []byte) {
	if body, ok := openRecord(key, value); !ok || !l.accept(key, body) {
		l.junk = append(l.junk, bytes.Clone(key))
	}
}

func (l *loader) accept(key, body []byte) bool {
	c := l.cache
	switch len(key) {
	case 8:
		v, pinnedUntil, ok := parseFileRecord(body)
		if !ok || c.find(v) != nil {
			return false
		}
		o := c.acquire(v)
		o.refs, o.pinnedUntil = 0, pinnedUntil
		l.files = append(l.files, c.addFile(o, be.Uint64(key)))
		return true
	case 16:
		if len(l.files) == 0 || l.files[len(l.files)-1].id != be.Uint64(key) {
			return false
		}
		if s := parseSlotRecord(l.files[len(l.files)-1], int64(be.Uint64(key[8:])), body); s != nil {
			l.slots = append(l.slots, s)
			return true
		}
	}
	return false
}

// load runs before any other goroutine has the cache.
func (c *Cache) load() {
	l := loader{cache: c}
	if c.index.load(l.visit) != nil {
		l.slots, l.junk = nil, nil
	}
	slices.SortFunc(l.slots, func(a, b *slot) int { return cmp.Compare(a.seq, b.seq) })
	for _, s := range l.slots {
		seq := s.seq
		c.disk.admit(s, s.heat.hits > 0)
		s.seq, c.disk.seq = seq, seq
		s.hold(s.room)
	}
	for _, f := range l.files {
		// An earlier process may have passed a complete file through.
		if f.exposed = f.complete(); len(f.slots) == 0 {
			c.dropFile(f)
		}
	}
	if len(l.slots) == 0 {
		c.removeOrphans() // before new blocks join them and pass the limit
	}
	c.index.delete(l.junk)
	c.evict(0, false) // the limit may be lower than it was
}

// removeOrphans makes the block files and the index agree, after a crash of the
// machine or a change from outside.
func (c *Cache) removeOrphans() {
	c.diskMu.Lock()
	defer c.diskMu.Unlock()
	onDisk := make(map[uint64]bool)
	for _, id := range c.dir.blockFiles() {
		onDisk[id] = true
	}
	c.mu.Lock()
	for _, files := range c.tablets {
		for f := range files {
			if !onDisk[f.id] {
				c.dropFile(f)
			}
			delete(onDisk, f.id)
		}
	}
	c.mu.Unlock()
	for id := range onDisk {
		if err := c.dir.unlink(id); err != nil {
			c.warn("cannot remove a cache file", err)
		}
	}
}

// save records slots and files as they now are. It needs diskMu, and not mu.
func (c *Cache) save(slots []*slot, files []*file) error {
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	c.mu.Lock()
	var records []record
	for _, s := range slots {
		records = append(records, slotRecord(s))
	}
	for _, f := range files {
		records = append(records, fileRecord(f))
	}
	c.mu.Unlock()
	return c.index.put(records)
}

// saveDirty records which slots became hot.
func (c *Cache) saveDirty() {
	c.diskMu.RLock()
	defer c.diskMu.RUnlock()
	c.mu.Lock()
	slots := slices.Collect(maps.Keys(c.disk.dirtySlots))
	clear(c.disk.dirtySlots)
	busy := c.disk.seq != c.disk.savedSeq || len(slots) > 0
	c.disk.savedSeq = c.disk.seq
	c.mu.Unlock()
	if err := c.save(slots, nil); err != nil {
		c.warn("cannot update the cache's index", err)
	}
	if busy {
		c.index.secure()
	}
}
