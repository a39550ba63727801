package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"pcfs/integration/bench"
	"pcfs/integration/harness"
	"pcfs/internal/s3model"
)

// gibBucket holds "big", the first GiB of Pattern(1), behind the S3 model.
func gibBucket(t testing.TB) *harness.Bucket {
	return harness.SharedBucket(t, "1 GiB", func(b *harness.Bucket) { b.PutPattern("big", 1, harness.GiB) }).Via(s3model.Typical())
}

// coldMounts returns pcfs, rclone and s3fs, in that order. Each does work in a
// new mount of bucket with default settings, and notes what it fetched.
func coldMounts(bucket *harness.Bucket, work func(r *bench.Run, dir string)) []bench.Contender {
	contender := func(name string, mount func(*bench.Run) string) bench.Contender {
		return bench.Contender{Name: name, Rival: name != "pcfs", Run: func(r *bench.Run) {
			unix.Sync() // or this turn would pay for the last one's writes
			dir := mount(r)
			bucket.S3.Reset()
			work(r, dir)
			counts := bucket.Idle()
			r.Note("MiB fetched", float64(counts.GetBytes)/harness.MiB)
			r.Note("requests", float64(counts.Requests()))
		}}
	}
	return []bench.Contender{
		contender("pcfs", func(r *bench.Run) string { return r.Watch(harness.Mount(r, bucket)).Dir }),
		contender("rclone", func(r *bench.Run) string { return bench.Rclone(r, bucket) }),
		contender("s3fs", func(r *bench.Run) string { return bench.S3FS(r, bucket) }),
	}
}

func BenchmarkColdSequential(b *testing.B) {
	bucket := gibBucket(b)
	result := bench.Compare(b, bench.Work{Name: "Cold sequential 1 GiB from S3", Bytes: harness.GiB}, append(
		coldMounts(bucket, func(r *bench.Run, dir string) {
			r.Time(func() { streamFile(r, dir+"/big", 1, harness.GiB) })
		}),
		bench.Contender{Name: "discarded GETs", Run: func(r *bench.Run) { r.Time(func() { discardRanges(r, bucket) }) }})...)
	// The second target stands in for the first where the cores forbid it.
	if !result.Faster("pcfs", 2, "rclone", "s3fs") {
		result.Faster("pcfs", 0.75, "discarded GETs")
	}
}

// modelClient goes through the bucket's model, as a mount does.
func modelClient(bucket *harness.Bucket) *s3.Client {
	return s3.New(bucket.Client.Options(), func(o *s3.Options) { o.BaseEndpoint = &bucket.S3.URL })
}

// discardRanges is the most that a mount could do: it fetches gibBucket's object and keeps nothing.
func discardRanges(t testing.TB, bucket *harness.Bucket) {
	const part = 8 * harness.MiB
	client := modelClient(bucket)
	var g errgroup.Group
	g.SetLimit(16)
	for off := 0; off < harness.GiB; off += part {
		g.Go(func() error {
			out, err := client.GetObject(t.Context(), &s3.GetObjectInput{
				Bucket: &bucket.Name, Key: new("big"), Range: new(fmt.Sprintf("bytes=%d-%d", off, off+part-1)),
			})
			if err != nil {
				return err
			}
			defer out.Body.Close()
			// io.Discard would read 8 KiB at a time.
			_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, out.Body, make([]byte, 256*harness.KiB))
			return err
		})
	}
	harness.Check(t, g.Wait())
}

// BenchmarkCached drops each mount's own pages before a turn. Every cache's
// files, like the local one, stay in the page cache.
func BenchmarkCached(b *testing.B) {
	bucket := gibBucket(b).Via(s3model.Shape{})
	type holder struct {
		name, dir string
		node      *harness.Node
		rival     bool
	}
	direct, daemon := harness.Mount(b, bucket), harness.Mount(b, bucket, "--no-passthrough")
	holders := []holder{{name: "pcfs", dir: direct.Dir, node: direct}, {name: "pcfs without passthrough", dir: daemon.Dir, node: daemon},
		{name: "rclone", rival: true}, {name: "s3fs", rival: true}, {name: "local disk", dir: b.TempDir()}}
	if bench.WithRivals() {
		holders[2].dir, holders[3].dir = bench.Rclone(b, bucket), bench.S3FS(b, bucket)
	}
	if !direct.Status().Passthrough {
		b.Log("passthrough is off: it needs root and Linux 6.9")
	}
	harness.Run(b, "dd", "if="+direct.Path("big"), "of="+holders[4].dir+"/big", "bs=1M")
	for range 2 { // the second pass finds each cache complete
		for _, h := range holders {
			if h.dir != "" {
				streamFile(b, h.dir+"/big", 1, harness.GiB)
			}
		}
		unix.Sync()
	}
	bucket.Idle()
	bucket.S3.SetShape(s3model.Typical())

	compare := func(b *testing.B, work bench.Work, read func(r *bench.Run, path string)) *bench.Result {
		var contenders []bench.Contender
		for _, h := range holders {
			contenders = append(contenders, bench.Contender{Name: h.name, Rival: h.rival, Run: func(r *bench.Run) {
				if h.node != nil {
					r.Watch(h.node)
				}
				if h.name != "local disk" {
					dropPages(r, h.dir+"/big")
				}
				bucket.S3.Reset()
				r.Time(func() { read(r, h.dir+"/big") })
				r.Note("GETs", float64(bucket.S3.Counts().Gets))
			}})
		}
		return bench.Compare(b, work, contenders...)
	}
	b.Run("Sequential", func(b *testing.B) {
		result := compare(b, bench.Work{Name: "Cached sequential 1 GiB", Bytes: harness.GiB, Runs: 3}, func(r *bench.Run, path string) {
			streamFile(r, path, 1, harness.GiB)
		})
		result.Faster("pcfs", 4, "rclone", "s3fs")
		result.Faster("pcfs", 0.8, "local disk")
		result.Faster("pcfs without passthrough", 1.2, "rclone", "s3fs")
	})
	b.Run("Random", func(b *testing.B) {
		const reads = 10_000
		result := compare(b, bench.Work{Name: "Cached random 4 KiB reads", Ops: reads, Runs: 3}, func(r *bench.Run, path string) {
			readRandomPages(r, path, 1, harness.GiB, reads)
		})
		result.Faster("pcfs", 10, "rclone", "s3fs")
		result.Faster("pcfs without passthrough", 1, "rclone", "s3fs")
	})
}

// readRandomPages reads 4 KiB pages of a Pattern, one after another, and
// returns the size of the blocks that they lie in.
func readRandomPages(t testing.TB, path string, p harness.Pattern, size int64, reads int) int64 {
	t.Helper()
	f, err := os.Open(path)
	harness.Check(t, err)
	defer f.Close()
	random, page, blocks := rand.New(rand.NewPCG(1, 2)), make([]byte, 4096), map[int64]bool{}
	for range reads {
		off := random.Int64N(size/4096) * 4096
		if _, err := f.ReadAt(page, off); err != nil || harness.Differ(page[:8], p.Range(off, 8)) != nil {
			t.Fatalf("%s: wrong bytes at %d, or an error: %v", path, off, err)
		}
		blocks[off/harness.MiB] = true
	}
	return int64(len(blocks)) * harness.MiB
}

func BenchmarkColdSmallFiles(b *testing.B) {
	b.Run("Folder", func(b *testing.B) { coldSmallFiles(b, "in turn", "d/%03d") })
	b.Run("Tree", func(b *testing.B) { coldSmallFiles(b, "each in its own folder", "d/%03d/f") })
}

func coldSmallFiles(b *testing.B, how, format string) {
	const files, size = 200, 64 * harness.KiB
	objects := objectSet{}
	for i := range files {
		objects[fmt.Sprintf(format, i)] = harness.Bytes(i, size)
	}
	bucket := harness.NewBucket(b).Via(s3model.Typical())
	bucket.PutAll(objects)
	bench.Compare(b, bench.Work{Name: "200 cold files of 64 KiB, " + how, Ops: files}, coldMounts(bucket, func(r *bench.Run, dir string) {
		r.Time(func() {
			for i := range files {
				streamFile(r, dir+"/"+fmt.Sprintf(format, i), harness.Pattern(i), size)
			}
		})
	})...).Faster("pcfs", 5, "rclone", "s3fs")
}

func BenchmarkColdFind(b *testing.B) {
	const files = 5000
	objects := objectSet{}
	for i := range files {
		objects[fmt.Sprintf("t/%02d/%04d", i%50, i)] = []byte{1}
	}
	bucket := harness.NewBucket(b).Via(s3model.Typical())
	bucket.PutAll(objects)
	find := func(r *bench.Run, dir string) {
		if n := strings.Count(harness.Run(r, "find", dir, "-type", "f", "-size", "1c"), "\n"); n != files {
			r.Fatalf("found %d files", n)
		}
	}
	contenders := coldMounts(bucket, func(r *bench.Run, dir string) {
		r.Time(func() { find(r, dir) })
		before := bucket.Idle().Requests()
		find(r, dir)
		r.Note("requests when repeated", float64(bucket.Idle().Requests()-before))
	})
	result := bench.Compare(b, bench.Work{Name: "Cold find over 5,000 files", Ops: files}, contenders[:2]...) // s3fs is far behind rclone
	result.Faster("pcfs", 6, "rclone")
	result.AtMost("requests when repeated", result.Note("pcfs", "requests when repeated"), 0)
}

func BenchmarkOneFileOfFolder(b *testing.B) {
	const size = 3 * harness.MiB
	bucket := harness.NewBucket(b).Via(s3model.Typical())
	for i := range 100 {
		bucket.PutPattern(fmt.Sprintf("d/%03d", i), harness.Pattern(i), size)
	}
	for name, file := range map[string]int{"first": 0, "middle": 50} {
		result := bench.Compare(b, bench.Work{Name: "The " + name + " file of a folder of 100", Bytes: size}, coldMounts(bucket, func(r *bench.Run, dir string) {
			r.Time(func() { streamFile(r, filepath.Join(dir, fmt.Sprintf("d/%03d", file)), harness.Pattern(file), size) })
		})...)
		result.AtMost("blocks fetched / needed", result.Note("pcfs", "MiB fetched")*harness.MiB/size, 2)
	}
}
