package soak

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sys/unix"

	"pcfs/integration/harness"
)

const (
	countReads      = "reads checked"
	countOverwrites = "objects overwritten"
)

// An object is a key that is overwritten again and again.
type object struct {
	key      string
	versions history[version]
}

type version struct {
	pattern harness.Pattern
	size    int64
}

func (s *soak) putObjects() {
	for i := range 24 {
		o := &object{key: fmt.Sprintf("_files/%d/%d.%s", i%4, i/4, []string{"dat", "parquet"}[i/2%2])} // for both sizes of block
		s.overwrite(o, s.rand)
		s.objects = append(s.objects, o)
	}
}

// overwrite keeps the size half of the time, so that only the ETag tells.
func (s *soak) overwrite(o *object, r *rand.Rand) {
	sizes := []int64{100, 70_000, harness.MiB, 3 * harness.MiB, 9 * harness.MiB}
	v := version{harness.Pattern(r.Uint64()), sizes[r.IntN(len(sizes))] + r.Int64N(3) - 1}
	if now := o.versions.now(); r.IntN(2) == 0 && now >= 0 {
		v.size = o.versions.since(now)[0].size
	}
	o.versions.set(v, func() { s.put(o.key, v.pattern.Range(0, int(v.size))) })
}

// put goes around the S3 model and its faults.
func (s *soak) put(key string, data []byte) {
	_, err := s.bucket.Client.PutObject(s.Context(), &s3.PutObjectInput{Bucket: &s.bucket.Name, Key: &key, Body: bytes.NewReader(data)})
	if err != nil {
		s.failf("put %s: %v", key, err)
	}
}

func (s *soak) startObjectWorkers() {
	pick := func(r *rand.Rand) *object { return s.objects[min(r.IntN(len(s.objects)), r.IntN(len(s.objects)))] }
	s.work("the writer of objects", &s.writing, 400*time.Millisecond, func(r *rand.Rand) {
		s.overwrite(pick(r), r)
		s.count(countOverwrites, 1)
	})
	for _, n := range slices.Concat(s.nodes, s.nodes) {
		s.work("a reader on "+n.name, &n.gate, 20*time.Millisecond, func(r *rand.Rand) {
			o, excused := pick(r), n.excuses.watch()
			h, err := s.open(n, o, 0)
			if err == nil {
				err = h.browse(r)
				h.close()
			}
			switch {
			case err == nil:
			case errors.Is(err, errWrong):
				s.failf("%s, %s: %v", n.name, o.key, err)
			case errors.Is(err, unix.ESTALE) && h.mayBeReplaced():
				s.count("reads that got ESTALE after an overwrite", 1)
			case excused():
				s.count("reads that failed while their node or S3 was away", 1)
				time.Sleep(100 * time.Millisecond)
			default:
				s.failf("%s, %s: %v, though the node and S3 were up", n.name, o.key, err)
			}
		})
	}
}

// wantLatestObjects needs the writers to have paused for the TTL.
func (s *soak) wantLatestObjects() {
	for _, n := range s.nodes {
		for _, o := range s.objects {
			s.bounded("a read on "+n.name, func() {
				if err := s.readLatest(n, o); err != nil {
					s.failf("%s, %s, with no fault or writer: %v", n.name, o.key, err)
				}
			})
		}
	}
}

func (s *soak) readLatest(n *node, o *object) error {
	h, err := s.open(n, o, o.versions.now())
	if err != nil {
		return err
	}
	defer h.close()
	return h.stream(harness.MiB)
}

var errWrong = errors.New("wrong bytes")

// A handle is an open file, which must give the bytes of one version. It makes
// its own system calls: os.File's epoll would stall this whole process, with
// the S3 model in it, on a frozen mount.
type handle struct {
	s        *soak
	o        *object
	fd       int
	size     int64
	possible []version // those that agree with all that it has given
}

// open accepts the versions from oldest on. It returns a handle even with an error.
func (s *soak) open(n *node, o *object, oldest int) (*handle, error) {
	h := &handle{s: s, o: o}
	err := retry(func() (err error) {
		h.fd, err = unix.Open(n.Path(o.key), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return h, fmt.Errorf("open: %w", err)
	}
	var st unix.Stat_t
	if err := retry(func() error { return unix.Fstat(h.fd, &st) }); err != nil {
		h.close()
		return h, fmt.Errorf("fstat: %w", err)
	}
	h.size = st.Size
	h.possible = slices.DeleteFunc(slices.Clone(o.versions.since(oldest)), func(v version) bool { return v.size != h.size })
	if len(h.possible) == 0 {
		h.close()
		return h, fmt.Errorf("%w: no version from %d on has %d bytes", errWrong, oldest, h.size)
	}
	return h, nil
}

// retry is for the signals with which Go preempts a thread.
func retry(call func() error) (err error) {
	for err = call(); errors.Is(err, unix.EINTR); err = call() {
	}
	return err
}

func (h *handle) close() { unix.Close(h.fd) }

// mayBeReplaced reports whether the handle can be of a version that S3 has lost.
func (h *handle) mayBeReplaced() bool {
	all := h.o.versions.since(0)
	return len(all) > 1 && !slices.Equal(h.possible, all[len(all)-1:])
}

// browse reads the whole file, or here and there.
func (h *handle) browse(r *rand.Rand) error {
	if r.IntN(3) == 0 {
		_ = unix.Fadvise(h.fd, 0, 0, unix.FADV_DONTNEED) // only so that more reads reach pcfs
	}
	if r.IntN(3) == 0 {
		return h.stream(64 << r.IntN(5) * harness.KiB)
	}
	for range 1 + r.IntN(8) {
		if err := h.read(r.Int64N(h.size), 1+r.IntN(1<<r.IntN(20))); err != nil {
			return err
		}
	}
	return nil
}

func (h *handle) stream(step int) error {
	for off := int64(0); off <= h.size; off += int64(step) {
		if err := h.read(off, step); err != nil {
			return err
		}
	}
	return nil
}

// read asks for size bytes, and goes on after a short read until the end of the file.
func (h *handle) read(off int64, size int) error {
	got := make([]byte, 0, size)
	for n := -1; n != 0 && len(got) < size; got = got[:len(got)+n] {
		err := retry(func() (err error) {
			n, err = unix.Pread(h.fd, got[len(got):size], off+int64(len(got)))
			return err
		})
		if err != nil {
			return fmt.Errorf("read at %d: %w", off, err)
		}
	}
	var wrong error
	h.possible = slices.DeleteFunc(h.possible, func(v version) bool {
		if head := min(len(got), 16); len(h.possible) > 1 && !bytes.Equal(got[:head], v.pattern.Range(off, head)) {
			return true
		}
		wrong = harness.Differ(got, v.pattern.Range(off, int(min(int64(size), v.size-off))))
		return wrong != nil
	})
	if len(h.possible) == 0 {
		return fmt.Errorf("%w: the %d at %d are not of this handle's version (%v)", errWrong, size, off, wrong)
	}
	h.s.count(countReads, 1)
	h.s.count("bytes checked", len(got))
	return nil
}
