package blockcache

import (
	"math/bits"

	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	// SlotSize is the unit of indexing and eviction, and the size of most blocks.
	SlotSize = 1 << 20
	// Column chunks are often much shorter than a slot. In blocks of a slot's
	// size, a scan of a fifth of a table would fetch three fifths of it.
	parquetBlockSize = SlotSize / 8
	// StripeSize is the most that one Fetch carries. No Fetch crosses a multiple
	// of it, so all nodes agree on the stripe that a Fetch belongs to.
	StripeSize = 8 * SlotSize

	// A chunk is the unit of checksums: a 4 KiB read checks 16 KiB, and one
	// uint64 has a bit for each chunk of a slot.
	chunkSize = SlotSize / 64
	pageSize  = 4 << 10
)

// BlockSize returns v's unit of fetching. Blocks are aligned, and only the last
// one is shorter. Peers name blocks by index, so this is part of their protocol.
func BlockSize(v s3src.Version) int64 {
	if v.Size > SlotSize && footer.Named(v.Key) {
		return parquetBlockSize
	}
	return SlotSize
}

// BlockCount returns the number of blocks in v.
func BlockCount(v s3src.Version) int64 { return ceilDiv(v.Size, BlockSize(v)) }

// BlockLen returns the length of one block of v.
func BlockLen(v s3src.Version, index int64) int64 {
	size := BlockSize(v)
	return min(size, v.Size-index*size)
}

// Span returns the indexes from first up to, not including, end.
func Span(first, end int64) []int64 {
	blocks := make([]int64, 0, max(0, end-first))
	for i := first; i < end; i++ {
		blocks = append(blocks, i)
	}
	return blocks
}

// A Range is the bytes of an object from Start up to End.
type Range struct{ Start, End int64 }

// Slots widens r to whole slots.
func (r Range) Slots() Range {
	return Range{r.Start / SlotSize * SlotSize, ceilDiv(r.End, SlotSize) * SlotSize}
}

// blocks returns the blocks of v that hold some of r.
func (r Range) blocks(v s3src.Version) []int64 {
	size := BlockSize(v)
	return Span(r.Start/size, ceilDiv(min(r.End, v.Size), size))
}

func ceilDiv(n, unit int64) int64 { return (n + unit - 1) / unit }

// chunks is a set of one slot's chunks.
type chunks uint64

// chunksFrom returns the chunks whose first byte lies in the n bytes from off,
// which end within off's slot. Reads that do not overlap share no chunk,
// however they are aligned.
func chunksFrom(off, n int64) chunks {
	off %= SlotSize
	first, end := ceilDiv(off, chunkSize), ceilDiv(off+n, chunkSize)
	return (chunks(1)<<end - 1) &^ (chunks(1)<<first - 1)
}

func (c chunks) covers(other chunks) bool { return other&^c == 0 }

// bytes returns their length in a slot of the given size, whose last chunk may be short.
func (c chunks) bytes(slotLen int64) int64 {
	n, last := int64(bits.OnesCount64(uint64(c)))*chunkSize, (slotLen-1)/chunkSize
	if c>>last != 0 {
		n -= (last+1)*chunkSize - slotLen
	}
	return n
}

// runFrom returns how many bytes from off lie in adjacent chunks of c.
func (c chunks) runFrom(off int64) int64 {
	run := int64(bits.TrailingZeros64(^uint64(c >> (off % SlotSize / chunkSize))))
	return max(0, run*chunkSize-off%chunkSize)
}
