package blockcache

import (
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// buffers holds scratch memory by power-of-two size, so that a small file does
// not tie up a whole block.
var buffers [22]sync.Pool

func sizeClass(n int64) int { return bits.Len64(uint64(max(n, pageSize) - 1)) }

func getBuffer(n int64) []byte {
	class := sizeClass(n)
	if b, ok := buffers[class].Get().(*[]byte); ok {
		return (*b)[:n]
	}
	b := make([]byte, n, 1<<class)
	if cap(b) >= parquetBlockSize {
		preferHugePages(b)
	}
	return b
}

func putBuffer(b []byte) { buffers[sizeClass(int64(cap(b)))].Put(&b) }

// preferHugePages advises the part of the heap around b. The kernel faults in,
// pins and copies each block several times, and small pages slow a fill by a tenth.
func preferHugePages(b []byte) {
	const huge = 2 << 20
	first := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	start, end := first&^(huge-1), (first+uintptr(cap(b))+huge-1)&^(huge-1)
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_HUGEPAGE) // only advice
}
