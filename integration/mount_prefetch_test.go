package integration

import (
	"fmt"
	"os"
	"testing"

	"pcfs/integration/bench"
	"pcfs/integration/harness"
)

// wideTable writes files whose two row groups each hold 1 MiB of "a" and 4 MiB of other columns.
func wideTable(t *testing.T, files int) (local string, fileMiB int64) {
	t.Helper()
	return keptData(t, fmt.Sprint("wide-v1-", files), func(dir string) {
		harness.Check(t, os.Mkdir(dir+"/lineitem", 0o755))
		for i := range files {
			bench.DuckDB(t, fmt.Sprintf(`SET threads = 1; COPY (SELECT hash(range, 1) b, hash(range, 2) c, hash(range, %d) a, hash(range, 3) d, hash(range, 4) e
				FROM range(262144)) TO '%s/lineitem/%02d.parquet' (ROW_GROUP_SIZE 131072, COMPRESSION uncompressed)`, i+5, dir, i)).Must()
		}
	}), 10
}

func TestPrefetchFollowsColumns(t *testing.T) {
	t.Parallel()
	const files, query = 8, "SELECT bit_xor(a) FROM lineitem"
	local, fileMiB := wideTable(t, files)
	bucket := harness.NewBucket(t)
	bucket.Upload("", local)
	node := harness.Mount(t, bucket)
	if got, want := duckScan(t, node.Dir, query), duckScan(t, local, query); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	// Until the columns are known, a miss fetches whole slots.
	if got := bucket.Idle().GetBytes / harness.MiB; got > files*fileMiB*2/5 {
		t.Errorf("fetched %d of %d MiB for a fifth of the columns", got, files*fileMiB)
	}
	if ahead, used := node.Var("pcfs_prefetch_bytes"), node.Var("pcfs_prefetch_used_bytes"); used < files*harness.MiB || used < ahead*3/4 {
		t.Errorf("prefetched %d bytes, of which %d were used", ahead, used)
	}
}

func TestPrefetchIgnoresBadFooters(t *testing.T) {
	t.Parallel()
	objects := objectSet{}
	for i, tail := range []string{"\x00\x10\x00\x00PAR1", "\xff\xff\xff\xffPAR1", "\x00\x00\x00\x00PAR1", "not parquet"} {
		objects[fmt.Sprintf("t/%d.parquet", i)] = append(harness.Bytes(i, 2*harness.MiB), tail...)
	}
	_, node := mountObjects(t, objects)
	for name, want := range objects {
		f := openUntilEnd(t, node.Path(name))
		harness.Check(t, verifyAt(f, 2*harness.MiB, want[2*harness.MiB:]))
		harness.Check(t, verifyAt(f, 5000, want[5000:]))
	}
}

func TestPrefetchFollowsFilesAndStopsWithTheirReader(t *testing.T) {
	t.Parallel()
	for layout, format := range map[string]string{"one folder": "d/%03d", "a folder each": "d/%03d/f"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			objects := objectSet{}
			name := func(i int) string { return fmt.Sprintf(format, i) }
			for i := range 200 {
				objects[name(i)] = harness.Bytes(i, 1000)
			}
			mock := mockObjects(t, harness.Quirks{}, objects)
			node := harness.Mount(t, mock.Bucket)
			harness.Run(t, "find", node.Dir)
			node.Expect(name(0), objects[name(0)])
			if gets := mock.Idle().Gets; gets != 1 {
				t.Errorf("%d GETs for one file", gets)
			}
			for i := 1; i < 6; i++ {
				node.Expect(name(i), objects[name(i)])
			}
			node.Await("the next files to be fetched", func() bool { return mock.S3.Counts().Gets > 6 })
			if gets := mock.Idle().Gets; gets > 30 {
				t.Errorf("%d GETs for six files", gets)
			}
		})
	}
}

func TestPrefetchPassesOverFilesUnlikeThoseRead(t *testing.T) {
	t.Parallel()
	const runs = 12
	objects := objectSet{}
	for i := range runs {
		objects[fmt.Sprintf("runs/%02d/a.json", i)] = harness.Bytes(i, 500)
		objects[fmt.Sprintf("runs/%02d/b.bin", i)] = harness.Bytes(i, 600)
		objects[fmt.Sprintf("runs/%02d/c.json", i)] = harness.Bytes(i, harness.MiB)
	}
	mock := mockObjects(t, harness.Quirks{}, objects)
	node := harness.Mount(t, mock.Bucket)
	harness.Run(t, "find", node.Dir)
	for i := range runs {
		node.Expect(fmt.Sprintf("runs/%02d/a.json", i), harness.Bytes(i, 500))
	}
	if got := mock.Idle().GetBytes; got != runs*500 {
		t.Errorf("fetched %d bytes, where %d were read", got, runs*500)
	}
}

func TestWalkListsSmallTreeInOnePage(t *testing.T) {
	t.Parallel()
	objects := objectSet{}
	for i := range 200 {
		objects[fmt.Sprintf("t/day=%03d/a", i)] = []byte{1}
	}
	mock := mockObjects(t, harness.Quirks{}, objects)
	node := harness.Mount(t, mock.Bucket)
	dirNames(t, node.Path("t"))
	dirNames(t, node.Path("t/day=000"))
	withoutLists := func() bool { // each try takes a directory that no other listing has reached
		before := mock.Idle().Lists
		statPath(t, node.Path(fmt.Sprintf("t/day=%03d/a", len(objects)-1)))
		delete(objects, fmt.Sprintf("t/day=%03d/a", len(objects)-1))
		return mock.Idle().Lists == before || len(objects) < 100
	}
	if harness.Eventually(t, "the tree's page", withoutLists); len(objects) < 100 {
		t.Error("each directory took a listing of its own")
	}
}

func TestPrefetchBearsDeletionOfTheLastFileRead(t *testing.T) {
	t.Parallel()
	bucket := harness.NewBucket(t)
	bucket.PutAll(objectSet{"d/a": {1}, "d/b": {2}, "d/z": {3}})
	node := harness.Mount(t, bucket)
	node.Expect("d/z", []byte{3})
	bucket.Delete("d/z")
	harness.Run(t, "pcfs", "refresh", node.Dir)
	node.Expect("d/a", []byte{1})
}

// The holder has only the blocks of one column, and not the rest of their slots.
func TestPeerThatRanTheSameScanSparesS3(t *testing.T) {
	t.Parallel()
	const query = "SELECT bit_xor(a) FROM lineitem"
	local, _ := wideTable(t, 8)
	bucket, cluster := harness.NewBucket(t), harness.NewCluster(t)
	bucket.Upload("", local)
	holder := cluster.Mount(bucket, peerPatient...)
	want := duckScan(t, holder.Dir, query)
	holder.Settle()
	node := cluster.Mount(bucket, peerPatient...)
	peerAwaitCandidate(t, node, "lineitem/00.parquet", holder)
	if got := duckScan(t, node.Dir, query); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	// How far the kernel reads past a chunk varies from run to run.
	if peer, s3 := node.Var("pcfs_peer_bytes"), node.Var("pcfs_s3_bytes"); s3 > peer/10 {
		t.Errorf("%d bytes came from the peer, and %d from S3", peer, s3)
	}
}
