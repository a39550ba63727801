package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/errgroup"

	"pcfs/internal/footer"
	"pcfs/query/catalog"
)

const (
	maxFooterBytes = 256 << 20
	cacheBytes     = 64 << 20
)

// A Footer is what pcfs keeps of one file's metadata.
type Footer struct {
	Layout *Layout // nil if the file is not Parquet and does not claim to be
	Rows   int64

	byDuckDB bool
	bounds   []catalog.Bounds // by Field.Position
}

// Bounds returns the bounds of a top-level field, once it is read as kind.
func (f *Footer) Bounds(field Field, kind catalog.Kind) catalog.Bounds {
	if field.Type.Kind == catalog.Null {
		return catalog.Bounds{AllNull: true}
	}
	if field.Type.Kind != kind {
		// Bounds in the wrong unit could prune the file, and so hide the scan's error.
		if _, err := convert("", field, catalog.Type{Kind: kind}, field.Name, 0); err != nil {
			return catalog.Bounds{}
		}
	}
	return f.bounds[field.Position].Widen(field.Type.Kind, kind)
}

// Footers reads footers, and caches them by version in bounded memory.
type Footers struct {
	mu      sync.Mutex
	footers *simplelru.LRU[catalog.File, *Footer]
	layouts map[string]*sharedLayout
	bytes   int
}

type sharedLayout struct {
	layout *Layout
	users  int
}

// NewFooters returns an empty cache, for the files of one folder.
func NewFooters() *Footers {
	c := &Footers{layouts: map[string]*sharedLayout{}}
	c.footers, _ = simplelru.NewLRU(math.MaxInt, c.evicted) // fails only for a size below one
	return c
}

func weight(file catalog.File, f *Footer) int {
	return 256 + len(file.Path) + len(file.Stamp) + 32*len(f.bounds)
}

func (c *Footers) evicted(file catalog.File, f *Footer) {
	c.bytes -= weight(file, f)
	if f.Layout == nil {
		return
	}
	shared := c.layouts[f.Layout.Key]
	if shared.users--; shared.users == 0 {
		delete(c.layouts, f.Layout.Key)
		c.bytes -= f.Layout.weight
	}
}

func (c *Footers) add(file catalog.File, f *Footer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.footers.Contains(file) {
		return
	}
	if f.Layout != nil {
		shared := c.layouts[f.Layout.Key]
		if shared == nil {
			shared = &sharedLayout{layout: f.Layout}
			c.layouts[f.Layout.Key] = shared
			c.bytes += f.Layout.weight
		}
		shared.users++
		f.Layout = shared.layout
	}
	c.footers.Add(file, f)
	for c.bytes += weight(file, f); c.bytes > cacheBytes; {
		c.footers.RemoveOldest()
	}
}

// Get returns the footer of each file. It reads the missing ones in parallel.
func (c *Footers) Get(ctx context.Context, store *catalog.Store, files []catalog.File) ([]*Footer, error) {
	footers := make([]*Footer, len(files))
	var missing []int
	c.mu.Lock()
	for i, f := range files {
		var ok bool
		if footers[i], ok = c.footers.Get(f); !ok {
			missing = append(missing, i)
		}
	}
	c.mu.Unlock()
	// Batches keep the work of a query that times out for the next one.
	const batch = 32 * catalog.Parallelism
	for ; len(missing) > 0; missing = missing[min(batch, len(missing)):] {
		if err := c.read(ctx, store, files, missing[:min(batch, len(missing))], footers); err != nil {
			return nil, err
		}
	}
	return footers, nil
}

func (c *Footers) read(ctx context.Context, store *catalog.Store, files []catalog.File, which []int, into []*Footer) error {
	held := make([]catalog.File, len(which))
	for n, i := range which {
		held[n] = files[i]
	}
	hold, err := store.Hold(ctx, held, nil)
	if err != nil {
		return err
	}
	g, gctx := errgroup.WithContext(ctx)
	g.SetLimit(catalog.Parallelism)
	for _, i := range which {
		g.Go(func() error {
			return store.Read(gctx, files[i], func(r *io.SectionReader) (err error) {
				into[i], err = readFooter(r, files[i].Immutable || footer.Named(files[i].Path))
				return err
			})
		})
	}
	readErr := g.Wait()
	// A footer is cached only once it is known to be that of the listed version.
	if _, err := hold.Release(ctx); err != nil {
		return err
	}
	for _, i := range which {
		if into[i] != nil {
			c.add(files[i], into[i])
		}
	}
	return readErr
}

var errTruncated = errors.New("the Parquet file has no footer: it is truncated, or still being written; replace or remove it")

// readFooter reads a file that must be Parquet if claimed, or if it begins so.
func readFooter(r *io.SectionReader, claimed bool) (*Footer, error) {
	start, length, err := footer.Locate(r, r.Size())
	if errors.Is(err, footer.ErrMissing) || errors.Is(err, footer.ErrEncrypted) && !claimed {
		return withoutFooter(r, claimed)
	} else if err != nil {
		return nil, err
	}
	if length > maxFooterBytes {
		return nil, fmt.Errorf("the footer has %d bytes, and the limit is %d", length, maxFooterBytes)
	}
	data := make([]byte, length)
	if _, err := r.ReadAt(data, start); err != nil {
		return nil, err
	}
	f, err := parseFooter(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Parquet footer: %w", err)
	}
	return f, nil
}

// withoutFooter tells a broken Parquet file from a file of another kind.
func withoutFooter(r *io.SectionReader, claimed bool) (*Footer, error) {
	var head [len(footer.Magic)]byte
	if _, err := r.ReadAt(head[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case string(head[:]) == footer.Magic, claimed && r.Size() < int64(len(head)):
		return nil, errTruncated
	case claimed, string(head[:]) == footer.EncryptedMagic:
		return nil, errors.New("the file is not plain Parquet; replace or remove it")
	default:
		return &Footer{}, nil
	}
}

func parseFooter(data []byte) (f *Footer, err error) {
	defer func() { // Arrow panics on some malformed schemas
		if r := recover(); r != nil {
			f, err = nil, fmt.Errorf("%v", r)
		}
	}()
	md, err := footer.Parse(data)
	if err != nil {
		return nil, err
	}
	layout, leaves, err := layoutOf(md)
	if err != nil {
		return nil, err
	}
	f = &Footer{Layout: layout, byDuckDB: strings.HasPrefix(md.GetCreatedBy(), "DuckDB"), bounds: make([]catalog.Bounds, len(leaves))}
	for _, group := range md.RowGroups {
		f.Rows += group.NumRows
	}
	for _, field := range layout.Fields {
		if field.Type.Kind.Ranged() {
			f.bounds[field.Position] = boundsOf(md, leaves[field.Position])
		}
	}
	return f, nil
}

// boundsOf unites the statistics of a flat column's chunks.
func boundsOf(md *metadata.FileMetaData, e *element) catalog.Bounds {
	all := catalog.NoRows()
	for _, group := range md.RowGroups {
		if group.NumRows == 0 {
			continue
		}
		b := catalog.Bounds{NoNulls: e.required}
		if chunk := group.Columns[e.leaf].MetaData; chunk != nil && chunk.Statistics != nil {
			stats := chunk.Statistics
			b.NoNulls = b.NoNulls || stats.NullCount != nil && *stats.NullCount == 0
			b.AllNull = !b.NoNulls && stats.GetNullCount() == group.NumRows
			lo, hi := stats.MinValue, stats.MaxValue
			if lo == nil && !e.unsigned { // the older pair is always in signed order
				lo, hi = stats.Min, stats.Max
			}
			var okLo, okHi bool
			b.Min, okLo = e.statistic(lo)
			b.Max, okHi = e.statistic(hi)
			b.Known = okLo && okHi && b.Min <= b.Max && !b.AllNull
		}
		all = all.Union(b)
	}
	switch {
	case !all.Known:
		return catalog.Bounds{NoNulls: all.NoNulls, AllNull: all.AllNull}
	case e.unit == millis:
		return all.Scale(1e3)
	default:
		return all
	}
}

func (e *element) statistic(b []byte) (int64, bool) {
	switch {
	case e.physical == "INT32" && len(b) == 4 && e.unsigned:
		return int64(binary.LittleEndian.Uint32(b)), true
	case e.physical == "INT32" && len(b) == 4:
		return int64(int32(binary.LittleEndian.Uint32(b))), true
	case e.physical == "INT64" && len(b) == 8:
		n := int64(binary.LittleEndian.Uint64(b))
		return n, n >= 0 || !e.unsigned
	default:
		return 0, false
	}
}
