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
		touchAsHugePages(b[:cap(b)])
	}
	return b
}

func putBuffer(b []byte) { buffers[sizeClass(int64(cap(b)))].Put(&b) }

// touchAsHugePages has new memory made of huge pages. The kernel faults in, pins
// and copies each block several times, and small pages slow a fill by a tenth.
// The advice is then withdrawn, or the kernel would refill what Go gives back.
func touchAsHugePages(b []byte) {
	const huge = 2 << 20
	first := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	start, end := first&^(huge-1), (first+uintptr(len(b))+huge-1)&^(huge-1)
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_HUGEPAGE) // only advice
	b[0], b[len(b)-1] = 1, 1
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_NOHUGEPAGE)
}
