//go:build cgo

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"pcfs/integration/harness"
	"pcfs/internal/s3model"
)

// queryBlocks returns a segment of about 8 MiB, so that reading its footer
// leaves most of it for the scan. Each v lies at the given distance above id.
func queryBlocks(t testing.TB, distance int) []byte {
	return querySegment(t, fmt.Sprintf("SELECT range AS id, range + %d AS v FROM range(500000)", distance))
}

// queryDistance is no whole number if the rows of two such segments were blended.
const queryDistance = "SELECT avg(v - id) FROM t"

func TestQuerySeesWhatWasWrittenBeforeIt(t *testing.T) {
	const sum = "SELECT sum(v) FROM t"
	bucket := harness.NewBucket(t)
	put := func(key string, v int) { bucket.Put(key, querySegment(t, fmt.Sprintf("SELECT %d AS v", v))) }
	put("t/p=1/0.parquet", 1)
	put("t/p=2/0.parquet", 2)
	node := harness.Mount(t, bucket, "--metadata-ttl", "1h")
	sidecar := harness.Serve(t, node.Dir)
	fresh := queryClientOf(t, sidecar)
	tolerant := queryClientOf(t, sidecar, "query_freshness_tolerance_ms = 3600000")
	held := queryClientOf(t, sidecar, "enable_prefer_cached_rowset = true")
	costs := func(want s3model.Counts, query func()) {
		t.Helper()
		bucket.Idle()
		bucket.S3.Reset()
		query()
		if got := bucket.Idle(); got.Lists != want.Lists || got.Requests() != want.Requests() {
			t.Errorf("requests %+v, want %+v", got, want)
		}
	}

	fresh.gives("3", sum, "TabletsScanned", "2")
	costs(s3model.Counts{Lists: 1}, func() { fresh.gives("3", sum, "HitCache", "true") })

	put("t/p=2/1.parquet", 10)
	costs(s3model.Counts{}, func() {
		tolerant.gives("3", sum, "HitCache", "true")
		held.gives("3", sum, "HitCache", "true")
	})
	costs(s3model.Counts{Lists: 1, Gets: 1}, func() { fresh.gives("13", sum, "TabletsHit", "1", "TabletsIncremental", "1") })
	held.gives("13", sum, "HitCache", "true")

	put("t/p=1/0.parquet", 5) // at the same size, over a file that the kernel holds
	fresh.gives("17", sum, "TabletsHit", "1", "IncrementalFallbackReason", "delta rewrites history rows")
	put("t/p=3/0.parquet", 100)
	bucket.Delete("t/p=2/0.parquet")
	fresh.gives("115", sum, "TabletsScanned", "2", "IncrementalFallbackReason", "delta versions not capturable")
	bucket.Delete("t/p=1/0.parquet")
	fresh.gives("110", sum, "HitCache", "true")
	put("late/0.parquet", 7)
	fresh.gives("7", "SELECT sum(v) FROM late")

	// A listing that fails is no reason to answer from an older one.
	bucket.S3.SetHook(s3model.Fail(http.StatusForbidden, "AccessDenied").On(s3model.List))
	if _, err := fresh.db.ExecContext(t.Context(), sum); err == nil {
		t.Error("a query was answered without its listing")
	}
	bucket.S3.SetHook(nil)
	fresh.gives("110", sum, "HitCache", "true")
}

// The sidecar's listing is older than the mount's, so its scan opens a version
// that it did not plan for, and that only the lease can tell apart.
func TestQueryStoresNothingUnderAnOldVersion(t *testing.T) {
	bucket, first := harness.NewBucket(t), querySegment(t, "SELECT 1 AS v")
	bucket.Put("t/0.parquet", first)
	node := harness.Mount(t, bucket, "--metadata-ttl", "1h")
	c := queryClientOf(t, harness.Serve(t, node.Dir), "query_freshness_tolerance_ms = 3600000")
	c.gives("1", "SELECT min(v) FROM t")

	bucket.Put("t/0.parquet", querySegment(t, "SELECT 2 AS v"))
	harness.Run(t, "pcfs", "refresh", node.Dir)
	node.Read("t/0.parquet")
	c.gives("2", "SELECT sum(v) FROM t")

	bucket.Put("t/0.parquet", first) // which has its old ETag again
	c.exec("SET query_freshness_tolerance_ms = 0")
	c.gives("1", "SELECT sum(v) FROM t")
}

func TestQueryStartsAgainWhenASegmentIsReplacedUnderIt(t *testing.T) {
	const key = "t/0.parquet"
	bucket := harness.NewBucket(t)
	var versions [][]byte
	for distance := range 8 {
		versions = append(versions, queryBlocks(t, distance))
	}
	var version, last atomic.Int64
	bucket.Put(key, versions[0])
	// Each version is replaced when its first rows are asked for.
	bucket.S3.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") && version.Load() < last.Load() {
			bucket.Put(key, versions[version.Add(1)])
		}
		next.ServeHTTP(w, r)
	})
	node := harness.Mount(t, bucket)
	c := queryClientOf(t, harness.Serve(t, node.Dir))

	last.Store(int64(len(versions) - 2))
	if _, err := c.db.ExecContext(t.Context(), queryDistance); err == nil || !strings.Contains(err.Error(), key) || !strings.Contains(err.Error(), "3 attempts") {
		t.Fatalf("a segment that is always being replaced gave %v", err)
	}
	bucket.Idle()
	last.Store(version.Load() + 1)
	c.gives(fmt.Sprint(last.Load()), queryDistance, "InsertCache", "true", "TabletsScanned", "1")
	c.gives(fmt.Sprint(last.Load()), queryDistance, "HitCache", "true")
}

func TestQueryFetchesOnlyItsTabletsAndColumns(t *testing.T) {
	bucket := harness.NewBucket(t)
	segment := querySegment(t, "SELECT range AS v, repeat(md5(range::VARCHAR), 4) AS wide FROM range(100000)")
	for p := range 3 {
		bucket.Put(fmt.Sprintf("t/p=%d/0.parquet", p), segment)
	}
	c := queryClientOf(t, harness.Serve(t, harness.Mount(t, bucket).Dir))
	c.gives("9999900000", "SELECT sum(v) FROM t WHERE p > 0", "SegmentsScanned", "2")
	// Three footers, and in two files the column's block, which the kernel may read past.
	if got := bucket.Idle(); got.Heads > 0 || got.GetBytes > (3+2*2)*harness.MiB {
		t.Errorf("requests %+v, for segments of %d bytes", got, len(segment))
	}
}

func TestQueryProfileCountsReadsFromS3AndPeers(t *testing.T) {
	bucket := harness.NewBucket(t)
	bucket.Put("t/0.parquet", queryBlocks(t, 7))
	cluster := harness.NewCluster(t)
	ask := func(n *harness.Node, counters ...string) queryClient {
		t.Helper()
		c := queryClientOf(t, harness.Serve(t, n.Dir))
		c.gives("7", queryDistance, counters...)
		return c
	}
	holder := cluster.Mount(bucket, "--group", "a")
	c := ask(holder, "NumPeerIOTotal", "0", "PeerCacheNodes", "")
	c.positive("RemoteIOUseTimer")
	got := bucket.Idle()
	c.expect("NumRemoteIOTotal", "62") // blocks of 128 KiB
	c.expect("BytesScannedFromRemote", fmt.Sprint(got.GetBytes))
	c.gives("7", queryDistance, "HitCache", "true", "NumRemoteIOTotal", "0")
	holder.Settle()

	for _, reader := range []struct{ group, kind, other string }{{"a", "Same", "Cross"}, {"b", "Cross", "Same"}} {
		node := cluster.Mount(bucket, "--group", reader.group, "--set", "peer_race_hedge_delay_ms=60000")
		peerAwaitCandidate(t, node, "t/0.parquet", holder)
		c := ask(node, "NumRemoteIOTotal", "0", "S3RaceWin", "0", reader.other+"CGPeerIOTotal", "0",
			reader.kind+"CGPeerBytesRead", fmt.Sprint(got.GetBytes))
		c.positive("NumPeerIOTotal", "PeerIOUseTimer", reader.kind+"CGPeerIOTotal", reader.kind+"CGPeerIOTime", "PeerRaceWin",
			"SegmentFooterIndexNumPeerIOTotal", "SegmentFooterIndexPeerIOUseTimer")
		if nodes := c.profile("PeerCacheNodes"); !strings.Contains(nodes, holder.PeerAddr) {
			t.Errorf("PeerCacheNodes = %q, want %s", nodes, holder.PeerAddr)
		}
		node.Stop()
	}
}

func TestQueryParametersShareEntriesWithLiterals(t *testing.T) {
	dir := harness.WriteTree(t, map[string][]byte{"t/0.parquet": querySegment(t, "SELECT range AS v, 's' || range % 2 AS s FROM range(10)")})
	c := queryClientOf(t, harness.Serve(t, dir))
	c.gives("24", "SELECT sum(v) FROM t WHERE s = 's1' AND v * 2 > 3 AND v > -1")
	var sum string
	harness.Check(t, c.db.QueryRowContext(t.Context(), "SELECT sum(v) FROM t WHERE s = ? AND v * ? > ? AND v > ?", "s1", 2, 3, -1).Scan(&sum))
	if c.expect("HitCache", "true"); sum != "24" {
		t.Errorf("the sum is %s", sum)
	}
}
