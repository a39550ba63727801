package blockcache

import (
	"sync"

	"golang.org/x/sys/unix"
)

const maxDescriptors = 64

// descriptors keeps block files open between reads, since opening one costs as
// much as a small read. They are let go at each new open of their object and ten
// times a second, so a deletion from outside is noticed, and its space freed, as soon.
type descriptors struct {
	mu   sync.Mutex
	open map[uint64]*descriptor
}

type descriptor struct{ fd, refs int }

// withKept runs op on a block file that may have been opened a moment ago.
func (d *directory) withKept(id uint64, op func(fd int) error) error {
	kept := &d.kept
	kept.mu.Lock()
	h := kept.open[id]
	if h == nil {
		kept.mu.Unlock()
		fd, err := d.openBlocks(id, unix.O_RDONLY)
		if err != nil {
			return err
		}
		h = &descriptor{fd: fd}
		kept.mu.Lock()
		if kept.open[id] == nil && len(kept.open) < maxDescriptors {
			kept.open[id], h.refs = h, 1
		}
	}
	h.refs++
	kept.mu.Unlock()
	err := op(h.fd)
	kept.release(h)
	return err
}

func (k *descriptors) release(h *descriptor) {
	k.mu.Lock()
	h.refs--
	last := h.refs == 0
	k.mu.Unlock()
	if last {
		_ = unix.Close(h.fd) // only read
	}
}

func (k *descriptors) letGoOf(id uint64) {
	k.mu.Lock()
	h := k.open[id]
	delete(k.open, id)
	k.mu.Unlock()
	if h != nil {
		k.release(h)
	}
}

// letGo closes each descriptor once its reads have ended.
func (k *descriptors) letGo() {
	k.mu.Lock()
	open := k.open
	k.open = map[uint64]*descriptor{}
	k.mu.Unlock()
	for _, h := range open {
		k.release(h)
	}
}
