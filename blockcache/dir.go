package blockcache

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The cache directory, format 2. All of it lies in one folder of our own, so
// that --cache-dir may name a folder that holds other things.
//
//	pcfs-cache/FORMAT           "pcfs cache 2", and the lock
//	pcfs-cache/CACHEDIR.TAG     tells backup tools to skip it
//	pcfs-cache/blocks/<id>.blk  a sparse file for each object version
//	pcfs-cache/index/           Badger; see index.go
const (
	homeName    = "pcfs-cache"
	formatLine  = "pcfs cache 2\n"
	cacheDirTag = "Signature: 8a477f597d28d172789f06886806bc55\n"
)

var blockFileName = regexp.MustCompile(`^([0-9a-f]{16})\.blk$`)

// A directory does the cache's file I/O.
type directory struct {
	home string
	lock *os.File
	kept descriptors
}

func openDirectory(path string) (*directory, error) {
	d := &directory{home: filepath.Join(path, homeName), kept: descriptors{open: map[uint64]*descriptor{}}}
	if err := d.claim(); err != nil {
		if d.lock != nil {
			_ = d.lock.Close() // the error below is the one that matters
		}
		return nil, fmt.Errorf("cache directory %s: %w; choose another with --cache-dir", path, err)
	}
	return d, nil
}

func (d *directory) claim() (err error) {
	if err := os.MkdirAll(d.home, 0o700); err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Lstat(d.home, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR || int(st.Uid) != os.Geteuid() {
		return fmt.Errorf("%s in it is a link, or belongs to another user", homeName)
	}
	if d.lock, err = os.OpenFile(d.path("FORMAT"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
		return err
	}
	// umount(8) returns while the last mount's process is still leaving its cluster.
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err = unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) || time.Since(began) > 3*time.Second {
			break
		}
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("it is in use by another pcfs mount")
	} else if err != nil {
		return err
	}
	line, err := io.ReadAll(io.LimitReader(d.lock, 64))
	if err != nil {
		return err
	}
	var format int
	if _, err := fmt.Sscanf(string(line), "pcfs cache %d\n", &format); err == nil && format > 2 {
		return fmt.Errorf("it has format %d, from a newer pcfs", format)
	}
	if string(line) != formatLine {
		// A full disk must not stop the mount: the next start writes these again.
		_ = os.WriteFile(d.path("FORMAT"), []byte(formatLine), 0o600)
		_ = os.WriteFile(d.path("CACHEDIR.TAG"), []byte(cacheDirTag), 0o600)
	}
	return os.Chmod(d.home, 0o700)
}

func (d *directory) close() error {
	d.kept.letGo()
	return d.lock.Close()
}

func (d *directory) path(name string) string { return d.home + "/" + name }

func (d *directory) blockPath(id uint64) string {
	return fmt.Sprintf("%s/blocks/%016x.blk", d.home, id)
}

// free returns the bytes that are free on the disk, and the disk's size.
func (d *directory) free() (free, total int64) {
	var st unix.Statfs_t
	if unix.Fstatfs(int(d.lock.Fd()), &st) != nil {
		return 0, 0
	}
	return int64(st.Bavail) * st.Frsize, int64(st.Blocks) * st.Frsize
}

// spare returns the free bytes above the floor that the cache leaves to others:
// 5% of the disk, but at least 16 MiB and at most 1 GiB.
func (d *directory) spare() int64 {
	free, total := d.free()
	return free - min(max(total/20, 2*indexReserve), 1<<30)
}

// openBlocks bypasses os.File, whose open costs four more system calls.
func (d *directory) openBlocks(id uint64, flags int) (fd int, err error) {
	path := d.blockPath(id)
	if fd, err = unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NOATIME, 0o600); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return fd, nil
}

// with runs op on a block file, newly opened.
func (d *directory) with(id uint64, flags int, op func(fd int) error) error {
	fd, err := d.openBlocks(id, flags)
	if err != nil {
		return err
	}
	return errors.Join(op(fd), unix.Close(fd))
}

// readChecked fills part from off, checking every chunk that it touches against
// the checksums of a slot that ends at slotEnd.
func readChecked(fd int, off int64, part []byte, sums checksums, slotEnd int64) error {
	from := off / chunkSize * chunkSize
	to := min(slotEnd, ceilDiv(off+int64(len(part)), chunkSize)*chunkSize)
	buf := part
	if to-from != int64(len(part)) {
		buf = getBuffer(to - from)
		defer putBuffer(buf)
	}
	if err := transfer(unix.Preadv, fd, [][]byte{buf}, from); err != nil {
		return err
	}
	if !sums.from(from).match(buf) {
		return fmt.Errorf("the %d bytes from %d fail their checksum", len(buf), from)
	}
	if len(buf) != len(part) {
		copy(part, buf[off-from:])
	}
	return nil
}

// write passes the page cache by if direct is set, and the disk and the buffers' alignment allow it.
func (d *directory) write(id uint64, off int64, data [][]byte, create, direct bool) error {
	flags := unix.O_WRONLY
	if create {
		flags |= unix.O_CREAT
		if err := os.MkdirAll(d.path("blocks"), 0o700); err != nil {
			return err
		}
	}
	put := func(fd int) error { return transfer(unix.Pwritev, fd, slices.Clone(data), off) }
	if direct {
		if err := d.with(id, flags|unix.O_DIRECT, put); !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return d.with(id, flags, put)
}

// transfer reads or writes all of bufs, and edits the list as it goes.
func transfer(op func(int, [][]byte, int64) (int, error), fd int, bufs [][]byte, off int64) error {
	for len(bufs) > 0 {
		n, err := op(fd, bufs, off)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		}
		for off += int64(n); len(bufs) > 0 && n >= len(bufs[0]); bufs = bufs[1:] {
			n -= len(bufs[0])
		}
		if n > 0 {
			bufs[0] = bufs[0][n:]
		}
	}
	return nil
}

func (d *directory) punch(id uint64, index int64, which chunks) error {
	return d.with(id, unix.O_WRONLY, func(fd int) (err error) {
		for off := index * SlotSize; off < (index+1)*SlotSize && err == nil; off += chunkSize {
			if n := which.runFrom(off); n > 0 {
				err = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, n)
				off += n
			}
		}
		return err
	})
}

func (d *directory) unlink(id uint64) error {
	if err := os.Remove(d.blockPath(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *directory) exists(id uint64) bool { return unix.Access(d.blockPath(id), unix.F_OK) == nil }

// blockFiles returns the ids of the files that have a name of our making.
func (d *directory) blockFiles() []uint64 {
	entries, _ := os.ReadDir(d.path("blocks")) // what cannot be listed cannot be removed either
	var ids []uint64
	for _, e := range entries {
		if blockFileName.MatchString(e.Name()) {
			id, _ := strconv.ParseUint(strings.TrimSuffix(e.Name(), ".blk"), 16, 64) // matched above
			ids = append(ids, id)
		}
	}
	return ids
}

// A stamp changes with any write to a file.
type stamp struct {
	inode, links uint64
	size         int64
	mtime, ctime unix.Timespec
}

func stampOf(f *os.File) (stamp, error) {
	var st unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &st)
	return stamp{st.Ino, uint64(st.Nlink), st.Size, st.Mtim, st.Ctim}, err //nolint:unconvert // Nlink is narrower on arm64
}

func (d *directory) open(id uint64) (*os.File, stamp, error) {
	fd, err := d.openBlocks(id, unix.O_RDONLY)
	if err != nil {
		return nil, stamp{}, err
	}
	f := os.NewFile(uintptr(fd), d.blockPath(id))
	s, err := stampOf(f)
	if err != nil {
		return nil, s, errors.Join(err, f.Close())
	}
	return f, s, nil
}

// restamp moves a file's mtime into the past and returns its stamp. A later
// write then shows even where timestamps are too coarse to tell it from ours.
// What lies past size is cut off first, since passthrough would show it.
func restamp(f *os.File, s stamp, size int64) (stamp, error) {
	if s.size > size {
		if err := os.Truncate(f.Name(), size); err != nil {
			return s, err
		}
	}
	if past := (unix.Timespec{Sec: 1e9}); s.mtime != past || s.size > size {
		if err := unix.UtimesNano(f.Name(), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, past}); err != nil {
			return s, err
		}
	}
	return stampOf(f)
}
