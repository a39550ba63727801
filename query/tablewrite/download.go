//go:build cgo

package tablewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	footers "github.com/apache/arrow-go/v18/parquet/metadata"

	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	// rangeBytes is the most that one GET brings.
	rangeBytes = 16 << 20
	// minHole is the least that is worth another request to skip.
	minHole = 256 << 10
)

// An extent is the bytes from start up to end.
type extent struct{ start, end int64 }

func (b *bucket) fetch(ctx context.Context, key string) error { return b.fetchColumns(ctx, key, nil) }

// fetchColumns leaves holes in the copy where the other columns' pages are. No
// page begins with zeros, so reading one by mistake is an error.
func (b *bucket) fetchColumns(ctx context.Context, key string, ids []int) error {
	local := filepath.Join(b.dir(), key)
	if _, err := os.Stat(local); err == nil {
		return nil
	}
	if listed, ok := b.listed.LoadAndDelete(key); ok {
		if err := b.download(ctx, listed.(s3src.Version), ids, local); !errors.Is(err, s3src.ErrChanged) {
			return err
		}
	}
	version, err := b.client.Current(ctx, b.client.Prefix()+key)
	if err != nil {
		return err
	}
	return b.download(ctx, version, ids, local)
}

func (b *bucket) download(ctx context.Context, version s3src.Version, ids []int, local string) error {
	f, err := os.CreateTemp(b.work, "fetch")
	if err != nil {
		return err
	}
	d := download{b.client, version, f}
	if err := errors.Join(d.fill(ctx, ids), f.Close()); err != nil {
		return err
	}
	return move(f.Name(), local)
}

type download struct {
	client  *s3src.Client
	version s3src.Version
	file    *os.File
}

func (d download) fill(ctx context.Context, ids []int) error {
	holes := []extent{{d.version.Size, d.version.Size}}
	if ids != nil && d.version.Size > 4*minHole {
		footer, fetched, err := d.footer(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", d.version, err)
		}
		holes = append(holesIn(footer, ids), fetched)
	}
	var wanted []extent
	var at int64
	for _, hole := range holes {
		for ; at < hole.start; at += rangeBytes {
			wanted = append(wanted, extent{at, min(at+rangeBytes, hole.start)})
		}
		at = hole.end
	}
	return each(ctx, wanted, d.copy)
}

func (d download) copy(ctx context.Context, e extent) error {
	body, err := d.client.ReadRange(ctx, d.version, e.start, e.end-e.start)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.NewOffsetWriter(d.file, e.start), body)
	return err
}

// footer copies the end of a Parquet file, and parses it.
func (d download) footer(ctx context.Context) (*footers.FileMetaData, extent, error) {
	fetched := extent{d.version.Size - 64<<10, d.version.Size}
	if err := d.copy(ctx, fetched); err != nil {
		return nil, fetched, err
	}
	start, length, err := footer.Locate(d.file, d.version.Size)
	if err != nil {
		return nil, fetched, err
	}
	if start < fetched.start {
		if err := d.copy(ctx, extent{start, fetched.start}); err != nil {
			return nil, fetched, err
		}
		fetched.start = start
	}
	data := make([]byte, length)
	if _, err := d.file.ReadAt(data, start); err != nil {
		return nil, fetched, err
	}
	parsed, err := footer.Parse(data)
	return parsed, fetched, err
}

// holesIn returns, in order, the long runs of pages that belong to none of the
// top-level columns with these ids.
func holesIn(footer *footers.FileMetaData, ids []int) (holes []extent) {
	var chunks []extent
	for _, group := range footer.RowGroups {
		for leaf, column := range group.Columns {
			if m := column.MetaData; m != nil && !slices.Contains(ids, int(footer.Schema.ColumnRoot(leaf).FieldID())) {
				start := cmp.Or(m.GetDictionaryPageOffset(), m.DataPageOffset)
				chunks = append(chunks, extent{start, start + m.TotalCompressedSize})
			}
		}
	}
	slices.SortFunc(chunks, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for _, chunk := range chunks {
		if n := len(holes); n > 0 && holes[n-1].end == chunk.start {
			holes[n-1].end = chunk.end
		} else {
			holes = append(holes, chunk)
		}
	}
	return slices.DeleteFunc(holes, func(e extent) bool { return e.end-e.start < minHole })
}
