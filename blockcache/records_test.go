package blockcache

import (
	"testing"

	"pcfs/s3src"
)

// FuzzRecords gives the loader a file's record and a block's, past their checksums.
func FuzzRecords(f *testing.F) {
	v := s3src.Version{Bucket: "b", Key: "d/a", ETag: "e", Size: SlotSize + 1}
	held := &file{id: 7, obj: &object{version: v}}
	head := fileRecord(held)
	for index, size := range []int64{SlotSize, 1} {
		block := slotRecord(&slot{file: held, index: int64(index), room: 1, sums: make(checksums, sumsLen(size))})
		f.Add(head.key, head.value[:len(head.value)-4], block.key, block.value[:len(block.value)-4])
	}
	f.Fuzz(func(t *testing.T, key1, body1, key2, body2 []byte) {
		l := loader{cache: &Cache{
			objects: map[objectName][]*object{}, tablets: map[int64]map[*file]struct{}{}, disk: newPolicy(1<<30, 1<<30),
		}}
		for _, r := range []record{sealRecord(key1, body1[:len(body1):len(body1)]), sealRecord(key2, body2[:len(body2):len(body2)])} {
			l.visit(r.key, r.value)
			r.value[len(r.value)/2] ^= 1
			if _, ok := openRecord(r.key, r.value); ok {
				t.Error("a damaged record passed its checksum")
			}
		}
		if n := len(l.files) + len(l.slots) + len(l.junk); n != 2 {
			t.Errorf("%d of 2 records are accounted for", n)
		}
		for _, s := range l.slots {
			if s.size() < 1 || s.size() > SlotSize || len(s.sums) != sumsLen(s.size()) || s.room.bytes(s.size()) > s.size() {
				t.Errorf("block %d has %d bytes, and %d of checksums", s.index, s.size(), len(s.sums))
			}
		}
	})
}
