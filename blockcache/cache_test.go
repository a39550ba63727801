package blockcache_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"pcfs/blockcache"
	"pcfs/s3src"
)

const mib = blockcache.SlotSize

type bucket struct {
	objects     map[s3src.Version][]byte
	gets, bytes atomic.Int64
}

func (b *bucket) ReadRange(_ context.Context, v s3src.Version, off, n int64) (io.ReadCloser, error) {
	b.gets.Add(1)
	b.bytes.Add(n)
	return io.NopCloser(bytes.NewReader(b.objects[v][off : off+n])), nil
}

func (b *bucket) put(key string, size int64) s3src.Version {
	v := s3src.Version{Bucket: "b", Key: key, ETag: "1", Size: size}
	b.objects[v] = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(len(b.objects))}).Read(b.objects[v])
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, c *blockcache.Cache, v s3src.Version, off int64, want []byte, exact bool) {
	f := c.Open(v)
	defer f.Close()
	buf := make([]byte, len(want))
	view, err := f.Read(t.Context(), buf, off, exact)
	if err != nil || !bytes.Equal(buf[:view.CopyTo(buf)], want) {
		t.Errorf("%s: wrong bytes in %d from %d, or an error: %v", v, len(want), off, err)
	}
	view.Release()
}

// The disk and the memory are both far smaller than what is read.
func TestEveryPathGivesTheStoredBytesUnderPressure(t *testing.T) {
	b := &bucket{objects: map[s3src.Version][]byte{}}
	var versions []s3src.Version
	for i, size := range []int64{1, mib - 1, mib, 3*mib + 5, 17 * mib} {
		versions = append(versions, b.put(fmt.Sprint(i), size), b.put(fmt.Sprint(i, ".parquet"), size))
	}
	cfg := blockcache.Config{Dir: t.TempDir(), Size: 6 * mib, BlockMemory: 24 * mib, IndexMemory: mib, Bucket: b}
	for round := range uint64(2) {
		c, err := blockcache.Open(cfg)
		check(t, err)
		var workers sync.WaitGroup
		for worker := range uint64(4) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(round, worker))
				for range 100 {
					act(t, c, random, b, versions[random.IntN(len(versions))])
					if used := c.Stats().Used; used > cfg.Size {
						t.Errorf("the cache holds %d bytes", used)
					}
				}
			})
		}
		workers.Wait()
		check(t, c.Close())
	}
}

func act(t *testing.T, c *blockcache.Cache, random *rand.Rand, b *bucket, v s3src.Version) {
	data, off := b.objects[v], random.Int64N(v.Size)
	switch random.IntN(10) {
	case 0:
		c.Evict(func(key string) bool { return key == v.Key })
	case 1:
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(5))*time.Millisecond)
		t.Cleanup(cancel)
		c.Prefetch(ctx, v, []blockcache.Range{{Start: off, End: v.Size}}, blockcache.StripeSize, blockcache.Priority(random.IntN(3)))
	case 2:
		err := c.Serve(t.Context(), v, []int64{off / blockcache.BlockSize(v)}, random.IntN(2) == 0, func(block *blockcache.Block) error {
			defer block.Release()
			if !bytes.Equal(block.Data, data[block.Index*blockcache.BlockSize(v):][:blockcache.BlockLen(v, block.Index)]) {
				t.Errorf("%s: served wrong bytes as block %d", v, block.Index)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	default:
		expect(t, c, v, off, data[off:min(v.Size, off+1+random.Int64N(mib/2))], random.IntN(2) == 0)
	}
}

func TestParquetBlocksAreFetchedOnceAndKeptApart(t *testing.T) {
	const block = 128 << 10
	b := &bucket{objects: map[s3src.Version][]byte{}}
	v := b.put("a.parquet", 2*mib+5)
	cfg := blockcache.Config{Dir: t.TempDir(), Size: 8 * mib, Bucket: b}
	for _, step := range []struct {
		off, n  int64
		exact   bool
		fetched int64
	}{
		{block + 1, 10, true, block},
		{5*block - 1, 2, true, 3 * block},
		{2 * mib, 5, false, 3*block + 5},
		{block, block, false, 3*block + 5},
		{7 * block, 1, false, 5*block + 5},
		{mib + 3*block, 1, false, 13*block + 5},
		{0, v.Size, true, v.Size},
		{0, v.Size, false, v.Size},
	} {
		c, err := blockcache.Open(cfg)
		check(t, err)
		expect(t, c, v, step.off, b.objects[v][step.off:][:step.n], step.exact)
		check(t, c.Close())
		if used := c.Stats().Used; b.bytes.Load() != step.fetched || used != (step.fetched+4095)&^4095 {
			t.Errorf("after %+v, %d bytes have been fetched and the cache uses %d", step, b.bytes.Load(), used)
		}
	}
}

func TestScanOfATableLeavesItsHotColumn(t *testing.T) {
	const block = 128 << 10
	b := &bucket{objects: map[s3src.Version][]byte{}}
	table, other := b.put("table.parquet", 32*mib), b.put("other.parquet", 4*mib)
	cfg := blockcache.Config{Dir: t.TempDir(), Size: 16 * mib, BlockMemory: 16 * mib, Bucket: b}
	c, err := blockcache.Open(cfg)
	check(t, err)
	read := func(v s3src.Version, first, step int64) {
		f := c.Open(v) // so that the reads are of one open
		defer f.Close()
		for off := first; off < v.Size; off += step {
			expect(t, c, v, off, b.objects[v][off:][:block], true)
			for c.Stats().Unwritten > 0 {
				runtime.Gosched()
			}
		}
	}
	hotSet := func() (fetched int64) {
		before := b.bytes.Load()
		read(other, 0, block)
		read(table, 3*block, mib)
		return b.bytes.Load() - before
	}
	hotSet()
	hotSet()
	read(table, 0, block)
	used := c.Stats().Used
	check(t, c.Close())
	if onDisk := diskUse(t, cfg.Dir); onDisk < used || onDisk > used+block {
		t.Errorf("the cache counts %d bytes, and its files take %d", used, onDisk)
	}
	c, err = blockcache.Open(cfg)
	check(t, err)
	defer c.Close()
	if after := c.Stats().Used; after != used {
		t.Errorf("the cache counted %d bytes, and %d after a restart", used, after)
	}
	if n := hotSet(); n > 0 {
		t.Errorf("%d bytes of the hot set were fetched again", n)
	}
}

func diskUse(t *testing.T, dir string) (n int64) {
	paths, err := filepath.Glob(dir + "/pcfs-cache/blocks/*")
	check(t, err)
	for _, path := range paths {
		var st unix.Stat_t
		check(t, unix.Stat(path, &st))
		n += st.Blocks * 512
	}
	return n
}

func TestCacheOutlivesItsDirectory(t *testing.T) {
	b := &bucket{objects: map[s3src.Version][]byte{}}
	version := func(i int) s3src.Version {
		return s3src.Version{Bucket: "b", Key: fmt.Sprintf("%01000d", i), ETag: "1", Size: 1}
	}
	const files = 2500 // whose records pass Badger's memtable
	for i := range files {
		b.objects[version(i)] = []byte{byte(i)}
	}
	dir := t.TempDir()
	c, err := blockcache.Open(blockcache.Config{Dir: dir, Size: 100 * mib, Bucket: b})
	check(t, err)
	check(t, os.RemoveAll(dir))
	for i := range files {
		_, err := c.Warm(t.Context(), version(i), []int64{0}, time.Time{})
		check(t, err)
	}
	if n := c.Stats().Files; n != files {
		t.Errorf("%d of %d files are cached", n, files)
	}
	check(t, os.RemoveAll(dir))
	check(t, c.Close())
}

func TestAdmitCountsIndexAndFreesReplacedPins(t *testing.T) {
	old := s3src.Version{Bucket: "b", Key: "a", ETag: "1", Size: 2 * mib}
	b := &bucket{objects: map[s3src.Version][]byte{old: make([]byte, old.Size)}}
	c, err := blockcache.Open(blockcache.Config{Dir: t.TempDir(), Size: 3 * mib, IndexMemory: 10_000, Bucket: b})
	check(t, err)
	defer c.Close()
	_, err = c.Warm(t.Context(), old, []int64{0, 1}, time.Now().Add(time.Hour))
	check(t, err)
	other, next := old, old
	other.Key, next.ETag = "b", "2"
	if c.Admit([]blockcache.Selection{{Version: other}}) == nil {
		t.Error("admitted a file that the pin leaves no room for")
	}
	check(t, c.Admit([]blockcache.Selection{{Version: next}}))
	if c.Admit(make([]blockcache.Selection, 20)) == nil {
		t.Error("admitted more files than the index holds")
	}
}
