package blockcache

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"sync/atomic"

	"pcfs/s3src"
)

// A Block is a pooled buffer with one block's bytes. Its maker fills Data;
// from the first Checksum or Deliver on, Data must not change.
type Block struct {
	Index int64
	Data  []byte

	sums  checksums
	refs  atomic.Int32
	freed func()
}

// NewBlock returns a block of the right length whose bytes are undefined.
// The caller holds one reference.
func NewBlock(v s3src.Version, index int64) *Block {
	b := &Block{Index: index, Data: getBuffer(BlockLen(v, index))}
	b.refs.Store(1)
	return b
}

// Retain adds a reference.
func (b *Block) Retain() { b.refs.Add(1) }

// Release drops a reference. The last one frees Data for reuse.
func (b *Block) Release() {
	if b.refs.Add(-1) != 0 {
		return
	}
	putBuffer(b.Data)
	b.Data = nil
	if b.freed != nil {
		b.freed()
	}
}

// Checksum covers Data. It is derived from the checksums that the cache
// stores, so sender and receiver each pass over the bytes once.
func (b *Block) Checksum() uint32 {
	b.seal()
	return crc(b.sums)
}

func (b *Block) seal() { b.Filled(len(b.Data)) }

// Filled says that the first n bytes of Data are final. Summing them now, while
// they are in the processor's cache, takes a third of the time.
func (b *Block) Filled(n int) {
	if b.sums == nil {
		b.sums = make(checksums, 0, sumsLen(int64(len(b.Data))))
	}
	for off := len(b.sums) / 4 * chunkSize; off < n && min(off+chunkSize, len(b.Data)) <= n; off += chunkSize {
		b.sums = binary.LittleEndian.AppendUint32(b.sums, crc(b.Data[off:min(off+chunkSize, len(b.Data))]))
	}
}

func (b *Block) fill(from io.Reader) error {
	for n := 0; n < len(b.Data); b.Filled(n) {
		more, err := io.ReadAtLeast(from, b.Data[n:min(n+256<<10, len(b.Data))], 1)
		if err != nil {
			return err
		}
		n += more
	}
	return nil
}

// checksums holds a little-endian CRC-32C for each chunk of a block, or of a slot.
type checksums []byte

func sumsLen(n int64) int { return 4 * int(ceilDiv(n, chunkSize)) }

// from returns a slot's checksums from the chunk at an offset of the object.
func (s checksums) from(off int64) checksums { return s[off%SlotSize/chunkSize*4:] }

func (s checksums) match(data []byte) bool {
	for ; len(data) > 0; s = s[4:] {
		n := min(chunkSize, len(data))
		if crc(data[:n]) != binary.LittleEndian.Uint32(s) {
			return false
		}
		data = data[n:]
	}
	return true
}

func crc(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }
