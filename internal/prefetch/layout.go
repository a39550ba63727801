package prefetch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"pcfs/internal/footer"
	"pcfs/s3src"
)

// maxFooter is the longest footer that is parsed, which takes about ten times
// its length in memory. It describes some 40,000 column chunks.
const maxFooter = 4 << 20

// A layout says where a Parquet file's column chunks lie. It has no groups if
// the file is not Parquet, or its footer is bad or too long.
type layout struct {
	groups [][]chunk // in file order, as are the chunks of each
	footer int64     // where it starts
	chunks int
}

type chunk struct {
	start, end int64
	column     *column
}

type column struct {
	path string
	top  string // the top-level field, in lower case
}

func (l *layout) weight() int64 {
	weight := 300 + 24*int64(l.chunks+len(l.groups))
	if len(l.groups) > 0 {
		weight += 100 * int64(len(l.groups[0]))
	}
	return weight
}

// layoutOf never returns nil. A failure to read is not remembered.
func (p *Planner) layoutOf(ctx context.Context, v s3src.Version) *layout {
	p.mu.Lock()
	l, ok := p.layouts.Get(v)
	p.mu.Unlock()
	if ok {
		return l
	}
	l, err := p.readLayout(ctx, v)
	if err != nil {
		return &layout{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.layouts.Remove(v)
	p.layouts.Add(v, l)
	for p.weight += l.weight(); p.weight > p.memory; {
		p.layouts.RemoveOldest()
	}
	return l
}

func (p *Planner) readLayout(ctx context.Context, v s3src.Version) (*layout, error) {
	file := peeker{ctx, p.cache, v}
	start, length, err := footer.Locate(file, v.Size)
	if errors.Is(err, footer.ErrMissing) || errors.Is(err, footer.ErrEncrypted) || length > maxFooter {
		return &layout{}, nil
	} else if err != nil {
		return nil, err
	}
	if err := p.parsing.Acquire(ctx, length); err != nil {
		return nil, err
	}
	defer p.parsing.Release(length)
	data := make([]byte, length)
	if _, err := file.ReadAt(data, start); err != nil {
		return nil, err
	}
	return parseLayout(data, start), nil
}

type peeker struct {
	ctx     context.Context
	cache   Cache
	version s3src.Version
}

func (p peeker) ReadAt(buf []byte, off int64) (int, error) {
	if err := p.cache.Peek(p.ctx, p.version, buf, off); err != nil {
		return 0, err
	}
	return len(buf), nil
}

func parseLayout(data []byte, start int64) *layout {
	md, err := footer.Parse(data)
	if err != nil {
		return &layout{}
	}
	l := &layout{footer: start}
	columns := map[string]*column{}
	for _, group := range md.RowGroups {
		var chunks []chunk
		for _, c := range group.Columns {
			m := c.MetaData
			if m == nil || len(m.PathInSchema) == 0 {
				continue // encrypted
			}
			first := m.DataPageOffset
			if dictionary := m.GetDictionaryPageOffset(); dictionary > 0 && (dictionary < first || first == 0) {
				first = dictionary
			}
			if first < 0 || m.TotalCompressedSize <= 0 || m.TotalCompressedSize > start-first {
				continue
			}
			path := strings.Join(m.PathInSchema, "\x00")
			if columns[path] == nil {
				columns[path] = &column{path, strings.ToLower(m.PathInSchema[0])}
			}
			chunks = append(chunks, chunk{first, first + m.TotalCompressedSize, columns[path]})
		}
		if slices.SortFunc(chunks, byStart); len(chunks) > 0 {
			l.groups, l.chunks = append(l.groups, chunks), l.chunks+len(chunks)
		}
	}
	slices.SortFunc(l.groups, func(a, b []chunk) int { return byStart(a[0], b[0]) })
	return l
}

func byStart(a, b chunk) int { return cmp.Compare(a.start, b.start) }

// overlapping visits the chunks that have bytes between off and end.
func (l *layout) overlapping(off, end int64, visit func(group int, c chunk)) {
	g, _ := slices.BinarySearchFunc(l.groups, off+1, func(g []chunk, at int64) int { return cmp.Compare(g[len(g)-1].end, at) })
	for ; g < len(l.groups) && l.groups[g][0].start < end; g++ {
		chunks := l.groups[g]
		i, _ := slices.BinarySearchFunc(chunks, off+1, func(c chunk, at int64) int { return cmp.Compare(c.end, at) })
		for ; i < len(chunks) && chunks[i].start < end; i++ {
			visit(g, chunks[i])
		}
	}
}
