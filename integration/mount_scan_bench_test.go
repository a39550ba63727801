package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pcfs/integration/bench"
	"pcfs/integration/harness"
	"pcfs/internal/s3model"
	"pcfs/internal/tpch"
)

// benchScale gives 12 million rows in 84 files.
const benchScale = 2

// lineitemBucket holds lineitem/ at benchScale, behind the S3 model.
func lineitemBucket(t testing.TB) *harness.Bucket { return bucketOf(t, tpchDir(t, benchScale)) }

// bucketOf holds a folder that never changes, behind the S3 model.
func bucketOf(t testing.TB, local string) *harness.Bucket {
	return harness.SharedBucket(t, local, func(b *harness.Bucket) { b.Upload("", local) }).Via(s3model.Typical())
}

// A tableScan reads dir/lineitem. It returns its answer and the time that it took.
type tableScan func(t testing.TB, dir string) (string, time.Duration)

func byDuckDB(query string) tableScan {
	return func(t testing.TB, dir string) (string, time.Duration) {
		start := time.Now()
		return duckScan(t, dir, query), time.Since(start)
	}
}

func byPython(library string) tableScan {
	return func(t testing.TB, dir string) (string, time.Duration) { return pythonScan(t, library, dir) }
}

// compareScans times a cold scan of bucket through each mount, and the same
// scan of local, whose answer they must give. without names mounts to leave out.
func compareScans(b *testing.B, name, local string, bucket *harness.Bucket, scan tableScan, without ...string) *bench.Result {
	want, _ := scan(b, local)
	work := func(r *bench.Run, dir string) {
		got, took := scan(r, dir)
		if r.Took(took); got != want {
			r.Fatalf("got\n%swant\n%s", got, want)
		}
	}
	mounts := slices.DeleteFunc(coldMounts(bucket, work), func(c bench.Contender) bool { return slices.Contains(without, c.Name) })
	return bench.Compare(b, bench.Work{Name: name},
		append(mounts, bench.Contender{Name: "local disk", Run: func(r *bench.Run) { work(r, local) }})...)
}

// hashedComments returns lineitem with comments that do not compress, so that
// Q1's columns are a sixth of the table, where in TPC-H's own they are over a fifth.
func hashedComments(t testing.TB) string {
	t.Helper()
	return rewritten(t, "*", "all", tableLayout{"hashed-comments",
		"COPY (SELECT * REPLACE (md5(l_comment || l_orderkey)[:26] AS l_comment) FROM source) TO '.' (FORMAT parquet, PARTITION_BY ship_month)"})
}

func BenchmarkColdQ1(b *testing.B) {
	plain := func(t testing.TB) string { return tpchDir(t, benchScale) }
	for _, c := range []struct {
		id, name string
		table    func(testing.TB) string
		scan     tableScan
		target   float64
	}{
		{"DuckDB", "DuckDB, hashed comments", hashedComments, byDuckDB(tpch.Q1), 4},
		{"Polars", "Polars, hashed comments", hashedComments, byPython("polars"), 3},
		{"pyarrow", "pyarrow, hashed comments", hashedComments, byPython("pyarrow"), 3},
		{"PlainTPCH", "DuckDB, plain TPC-H", plain, byDuckDB(tpch.Q1), 4},
	} {
		b.Run(c.id, func(b *testing.B) {
			local := c.table(b)
			rivals, without := []string{"rclone", "s3fs"}, ""
			if c.id == "Polars" { // one run on s3fs takes over seven minutes
				rivals, without = rivals[:1], "s3fs"
			}
			result := compareScans(b, "Cold Q1 from S3 by "+c.name, local, bucketOf(b, local), c.scan, without)
			result.Faster("pcfs", c.target, rivals...)
			tableBytes := duckNumber(b, "SELECT sum(size) FROM read_blob('"+local+"/**')")
			result.AtMost("share of the table fetched", result.Note("pcfs", "MiB fetched")*harness.MiB/tableBytes, 0.5)
		})
	}
}

// neededMiB returns the size of the 128 KiB blocks in which some columns and the footers lie.
func neededMiB(t testing.TB, local, columns string) float64 {
	t.Helper()
	return duckNumber(t, fmt.Sprintf(`WITH files AS (SELECT filename, size FROM read_blob('%[1]s/**')),
		chunks AS (SELECT file_name, coalesce(dictionary_page_offset, data_page_offset) AS first, total_compressed_size AS length
			FROM parquet_metadata('%[1]s/**') WHERE path_in_schema IN (%[2]s)),
		blocks AS (SELECT file_name AS filename, unnest(generate_series(first >> 17, (first + length - 1) >> 17)) AS block FROM chunks
			UNION SELECT filename, (size - 1) >> 17 FROM files)
		SELECT sum(least(1, size / 2^17 - block)) / 8 FROM blocks JOIN files USING (filename)`, local, columns))
}

func duckNumber(t testing.TB, query string) float64 {
	t.Helper()
	_, value, _ := strings.Cut(strings.TrimSpace(bench.DuckDB(t, query).Must()), "\n")
	n, err := strconv.ParseFloat(value, 64)
	harness.Check(t, err)
	return n
}

// A tableLayout is a way of writing a table: a statement of DuckDB's that
// copies the view source into the current folder.
type tableLayout struct{ name, copy string }

// twoYears returns a folder with 1994 and 1995 of lineitem, 3.6 million rows.
// Rivals take too long to run every variant on the whole table.
func twoYears(t testing.TB, layout tableLayout) string {
	t.Helper()
	return rewritten(t, "199[45]-*", "two-years", layout)
}

func rewritten(t testing.TB, months, name string, layout tableLayout) string {
	t.Helper()
	source := tpchDir(t, benchScale)
	return keptData(t, name+"-v1-"+layout.name, func(dir string) {
		cmd := bench.DuckDB(t, "CREATE VIEW source AS FROM '"+source+"/lineitem/ship_month="+months+"/*.parquet'; "+layout.copy)
		cmd.Dir = filepath.Join(dir, "lineitem")
		harness.Check(t, os.Mkdir(cmd.Dir, 0o755))
		cmd.Must()
	})
}

func BenchmarkOneColumn(b *testing.B) {
	// Row groups of a million rows have column chunks larger than a block.
	local := twoYears(b, tableLayout{"one-file", "COPY source TO 'all.parquet' (ROW_GROUP_SIZE 1000000)"})
	result := compareScans(b, "One column of one file", local, bucketOf(b, local), byDuckDB("SELECT sum(l_extendedprice) FROM lineitem"))
	needed := neededMiB(b, local, "'l_extendedprice'")
	result.AtMost("blocks fetched / needed", result.Note("pcfs", "MiB fetched")/needed, 2)
}

// BenchmarkUntuned has no target but to beat the rivals.
func BenchmarkUntuned(b *testing.B) {
	const (
		comments = "SELECT l_shipmode, count(*) FROM lineitem WHERE l_comment LIKE '%furious%' GROUP BY ALL ORDER BY ALL"
		lookup   = "SELECT * FROM lineitem WHERE l_shipdate = DATE '1995-03-15' AND l_orderkey < 20000 ORDER BY ALL"
		whole    = "SELECT max(COLUMNS(*)::VARCHAR) FROM lineitem"
	)
	var (
		monthly     = tableLayout{"monthly", "COPY source TO '.' (FORMAT parquet, PARTITION_BY ship_month)"}
		smallGroups = tableLayout{"small-groups", "COPY source TO '.' (FORMAT parquet, PARTITION_BY ship_month, ROW_GROUP_SIZE 10000)"}
		largeGroups = tableLayout{"large-groups", "COPY source TO '.' (FORMAT parquet, ROW_GROUP_SIZE 1000000, ROW_GROUPS_PER_FILE 1)"}
		smallFiles  = tableLayout{"small-files", `SET threads = 1; COPY (FROM source LIMIT 2048000)
			TO '.' (FORMAT parquet, ROW_GROUP_SIZE 2048, ROW_GROUPS_PER_FILE 1)`}
		q1 = byDuckDB(tpch.Q1)
	)
	for _, c := range []struct {
		id, name  string
		layout    tableLayout
		scan      tableScan
		latencyMS int
	}{
		{"Q6", "Q6", monthly, byDuckDB(tpch.Q6), 30},
		{"WideColumn", "a search of the comments", monthly, byDuckDB(comments), 30},
		{"AllColumns", "every column", monthly, byDuckDB(whole), 30},
		{"PointLookup", "a point lookup", monthly, byDuckDB(lookup), 30},
		{"Pandas", "Q1 by pandas", monthly, byPython("pandas"), 30},
		{"16Readers", "Q1 by 16 readers at once", monthly, bySixteenReaders, 30},
		{"NearS3", "Q1, S3 at 5 ms", monthly, q1, 5},
		{"FarS3", "Q1, S3 at 100 ms", monthly, q1, 100},
		{"SmallRowGroups", "Q1, row groups of 10,000", smallGroups, q1, 30},
		{"LargeRowGroups", "Q1, row groups of a million", largeGroups, q1, 30},
		{"SmallSegments", "Q1, 1,000 small segments", smallFiles, q1, 30},
	} {
		b.Run(c.id, func(b *testing.B) {
			local := twoYears(b, c.layout)
			bucket := bucketOf(b, local)
			bucket.S3.SetShape(s3model.Shape{Latency: time.Duration(c.latencyMS) * time.Millisecond, Rate: s3model.Typical().Rate})
			compareScans(b, "Cold, two years: "+c.name, local, bucket, c.scan).Faster("pcfs", 1, "rclone", "s3fs")
		})
	}
}

func bySixteenReaders(t testing.TB, dir string) (string, time.Duration) {
	start := time.Now()
	var readers []*harness.Process
	for range 16 {
		readers = append(readers, duckCommand(t, dir, tpch.Q1).Background())
	}
	var answers string
	for _, p := range readers {
		r := p.Wait()
		if r.Code != 0 {
			t.Fatal(r.Stderr)
		}
		answers += r.Stdout
	}
	return answers, time.Since(start)
}

// BenchmarkTenTimesTheData asks whether time and memory grow faster than the
// table. It has no rivals, which would take minutes for each run.
func BenchmarkTenTimesTheData(b *testing.B) {
	local, linked := tpchDir(b, benchScale), b.TempDir()
	bucket := harness.NewBucket(b).Via(s3model.Typical())
	for i := range 10 {
		name := fmt.Sprint("lineitem/copy=", i)
		bucket.Upload(name, local+"/lineitem")
		harness.Run(b, "sh", "-ec", `mkdir -p "$1"; cp -rsT "$0" "$1"`, local+"/lineitem", filepath.Join(linked, name))
	}
	scan := func(name string, bucket *harness.Bucket, local string) bench.Contender {
		want := duckScan(b, local, tpch.Q1)
		pcfs := coldMounts(bucket, func(r *bench.Run, dir string) {
			got, took := byDuckDB(tpch.Q1)(r, dir)
			if r.Took(took); got != want {
				r.Fatalf("got\n%swant\n%s", got, want)
			}
		})[0]
		pcfs.Name = name
		return pcfs
	}
	bench.Compare(b, bench.Work{Name: "Cold Q1 over ten times the data"},
		scan("120M rows", bucket, linked), scan("12M rows", lineitemBucket(b), local)).Within("120M rows", 10, "12M rows")
}
