package fs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"pcfs/blockcache"
	"pcfs/internal/prefetch"
)

type fileHandle struct {
	node   *node
	file   *blockcache.File
	stream *prefetch.Stream
}

func (h *fileHandle) close() {
	h.stream.Close()
	h.file.Close()
}

func (n *node) filePath() string { return n.parent.path + n.entry.Name }

// Open answers ESTALE for a version that has been replaced. The kernel then
// looks the name up again and opens the new one, once, unseen by the program.
func (f *FS) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Flags&(syscall.O_ACCMODE|syscall.O_TRUNC) != syscall.O_RDONLY {
		return fuse.EROFS
	}
	n := f.node(in.NodeId)
	if f.cfg.Names.Contradicts(n.parent.path, n.entry) {
		return stale
	}
	v := f.cfg.Names.Version(n.parent.path, n.entry)
	h := &fileHandle{node: n, file: f.cfg.Cache.Open(v), stream: f.cfg.Prefetch.Open(v)}
	ctx := newRequest(cancel, in.Pid)
	defer ctx.end()
	if err := h.file.Begin(ctx, prefetch.FirstRange(v)); err != nil {
		h.close()
		return f.failed("open", n.filePath(), err)
	}
	if status := f.attach(h, in.Flags&syscall.O_DIRECT != 0, out); !status.Ok() {
		h.close()
		return status
	}
	if out.OpenFlags&(fuse.FOPEN_PASSTHROUGH|fuse.FOPEN_DIRECT_IO) == fuse.FOPEN_PASSTHROUGH {
		f.passedThrough.Add(1)
	}
	f.opens.Add(1)
	f.cfg.Opened(v)
	out.OpenFlags |= fuse.FOPEN_NOFLUSH

	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID++
	f.files[f.lastID], out.Fh = h, f.lastID
	return fuse.OK
}

// Read replies in full or fails: the kernel takes a short reply for the end of the file.
func (f *FS) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	f.mu.RLock()
	h := f.files[in.Fh]
	f.mu.RUnlock()
	ctx := newRequest(cancel, in.Pid)
	defer ctx.end()
	exact := h.stream.Read(ctx, int64(in.Offset), int64(in.Size))
	view, err := h.file.Read(ctx, buf[:in.Size], int64(in.Offset), exact)
	if err != nil {
		return nil, f.failed("read", h.node.filePath(), err)
	}
	return readResult{view}, fuse.OK
}

// A readResult holds the cache's memory until the reply has been written.
type readResult struct{ view blockcache.View }

func (r readResult) Bytes(buf []byte) ([]byte, fuse.Status) { return buf[:r.view.CopyTo(buf)], fuse.OK }
func (r readResult) Done()                                  { r.view.Release() }

func (r readResult) Size() (n int) {
	for _, part := range r.view.Parts {
		n += len(part)
	}
	return n
}

// Slices makes go-fuse call Done after its write. Without it, Done comes first,
// and another block could take the memory while the kernel copies from it.
func (r readResult) Slices() ([][]byte, fuse.Status) { return r.view.Parts, fuse.OK }

// Release ends a file's handle.
func (f *FS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	f.mu.RLock()
	h := f.files[in.Fh]
	f.mu.RUnlock()
	f.detach(h.node)
	h.close()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.files, in.Fh)
}
