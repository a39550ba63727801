package prefetch

import (
	"path"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pcfs/blockcache"
	"pcfs/fs/names"
	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	pageSize      = 4 << 10
	maxFilesAhead = 128
	maxParts      = 1024
	// maxOfChunk is how much of one chunk is fetched at once. A sequential
	// window takes care of the rest.
	maxOfChunk = 32 << 20
	// overshoot is fetched after a chunk. The kernel's request for a chunk's last
	// bytes goes past them, and the reader waits for all of it.
	overshoot = 128 << 10
	// Row groups shorter than smallGroup are fetched in whole slots, since a
	// request for each would cost more than the bytes between them.
	smallGroup = 768 << 10
	// learnt is how many row groups show a scan's columns well enough that a miss
	// need fetch nothing but what was asked for.
	learnt = 3
	// forgetAfter is how many row groups may be read without a column before it
	// is no longer fetched.
	forgetAfter = 64
)

// A scan follows the readers of one table: it learns which columns they want,
// and fetches those of the row groups and files that come next.
type scan struct {
	pattern
	planner *Planner
	root    string // the table's directory
	lease   *lease // set if the files were given

	columns map[string]int // each wanted one, with groups.used when it was last read
	epoch   int            // changes with the set of columns
	parts   *simplelru.LRU[s3src.Version, *part]

	at              s3src.Version // where a reader was seen last
	atGroup         int
	groups, footers tally
	filesRead       int // files of which more than the footer was read
}

type tally struct{ used, unused int }

// A part is one file's share of a scan.
type part struct {
	opened, read bool
	loading      bool
	footerAhead  bool
	begun        map[int64]bool // chunks whose first byte has been read, by start
	groups       []groupState
}

type groupState struct {
	read, ahead bool
	epoch       int // of the columns that were fetched
	bytes       int64
}

func (p *Planner) newScan(life pattern) *scan {
	parts, _ := simplelru.NewLRU[s3src.Version, *part](maxParts, nil) // fails only for a size below one
	return &scan{pattern: life, planner: p, columns: map[string]int{}, epoch: 1, parts: parts}
}

// scanOf returns the scan of v's table, if there is one or may be.
func (p *Planner) scanOf(v s3src.Version, start bool) []*scan {
	dir, _ := names.Split(p.names.Path(v.Key))
	root := tableOf(dir)
	s, ok := p.scans.Get(root)
	if !ok || !s.renew() {
		if !start {
			return nil
		}
		s = p.newScan(newPattern())
		s.root = root
		p.scans.Add(root, s)
	}
	return []*scan{s}
}

func (s *scan) part(v s3src.Version) *part {
	pt, ok := s.parts.Get(v)
	if !ok {
		pt = &part{}
		s.parts.Add(v, pt)
	}
	return pt
}

func (pt *part) group(l *layout, g int) *groupState {
	if pt.groups == nil {
		pt.groups = make([]groupState, len(l.groups))
	}
	return &pt.groups[g]
}

func (s *scan) open(v s3src.Version, cached bool) {
	pt := s.part(v)
	if pt.opened {
		return
	}
	pt.opened = true
	if pt.footerAhead {
		s.footers.unused--
	} else if cached && s.lease == nil {
		return // reading what was here before is no reason to fetch
	}
	s.footers.used++
	if cached { // its reads may never reach us
		for g := range pt.groups {
			s.noteGroup(pt, &pt.groups[g])
		}
	}
	s.at, s.atGroup = v, 0
	s.plan()
}

// read returns the end of the wanted chunk in which the read ends, or zero.
//
// The kernel reads past what the program asked for. So a chunk counts only if a
// read jumped to its start, or went through it, or further into it than that.
func (s *scan) read(v s3src.Version, l *layout, off, end int64, adjoins bool) (limit int64) {
	pt, moved := s.part(v), false
	l.overlapping(off, end, func(g int, c chunk) {
		if c.start >= off {
			if pt.begun == nil {
				pt.begun = map[int64]bool{}
			}
			pt.begun[c.start] = true
		}
		jumped := !adjoins && off > 0 && c.start >= off && c.start < off+pageSize
		crossed := pt.begun[c.start] && end >= c.end
		if !jumped && !crossed && end-c.start <= spill {
			return
		}
		if limit = c.end; !pt.begun[c.start] {
			return // it has been counted, or the reader skips pages
		}
		delete(pt.begun, c.start)
		if !s.hinted() {
			if !s.wants(c.column) {
				s.epoch, moved = s.epoch+1, true
			}
			s.columns[c.column.path] = s.groups.used
		}
		if s.noteGroup(pt, pt.group(l, g)) || moved {
			s.at, s.atGroup, moved = v, g, true
		}
	})
	if moved {
		s.plan()
	}
	return limit
}

func (s *scan) noteGroup(pt *part, g *groupState) (first bool) {
	if g.read {
		return false
	}
	if g.read = true; g.ahead {
		s.groups.unused--
	}
	if s.groups.used++; !pt.read {
		pt.read = true
		s.filesRead++
	}
	return true
}

func (s *scan) wants(c *column) bool {
	if s.hinted() {
		return s.lease.columns[c.top]
	}
	last, ok := s.columns[c.path]
	return ok && s.groups.used-last < forgetAfter
}

// plan fetches what follows the reader's place. One row group, one footer or
// one file's columns earn nothing beyond themselves, since that is a lookup.
func (s *scan) plan() {
	p := s.planner
	if s.ctx.Err() != nil {
		return
	}
	files, footers := s.following()
	groups, bytes := allowance(s.groups.used-1, 4), p.reach()
	if s.hinted() {
		_, inAll := p.cache.Lookahead()
		groups, bytes = s.groups.unused+4096, inAll/2
	}
	steps := 4096
	for i, v := range append([]s3src.Version{s.at}, files...) {
		pt := s.part(v)
		if i > 0 && !pt.opened && !pt.footerAhead {
			if s.footers.unused >= footers {
				return
			}
			pt.footerAhead = true
			s.footers.unused++
			p.cache.Prefetch(s.ctx, v, []blockcache.Range{tail(v)}, maxRequest, blockcache.Soon)
		}
		if v.Size <= slotSize || !s.knowsColumns() || i > 0 && s.filesRead < 2 && !s.hinted() {
			continue
		}
		l, ok := p.layouts.Get(v)
		if !ok {
			s.load(v, pt)
			continue
		}
		first := 0
		if i == 0 {
			first = s.atGroup
		}
		for g := first; g < len(l.groups) && bytes > 0 && steps > 0; g, steps = g+1, steps-1 {
			state := pt.group(l, g)
			if !state.read && !state.ahead {
				if s.groups.unused >= groups {
					break
				}
				state.ahead = true
				s.groups.unused++
			}
			if state.epoch != s.epoch {
				state.epoch, state.bytes = s.epoch, s.fetch(v, l, g, pt.opened)
			}
			bytes -= state.bytes
		}
	}
}

// hinted reports whether the columns were given, so that none need be learnt.
func (s *scan) hinted() bool { return s.lease != nil && len(s.lease.columns) > 0 }

func (s *scan) knowsColumns() bool { return len(s.columns) > 0 || s.hinted() }

// following returns the files after the reader's, and how many footers may be unused.
func (s *scan) following() (files []s3src.Version, footers int) {
	if s.lease != nil {
		return s.lease.after(s.at), s.footers.unused + maxFilesAhead
	}
	footers = allowance(s.footers.used-1, 8)
	if footers <= 0 {
		return nil, 0
	}
	tree, named := s.planner.names, footer.Named(s.at.Key)
	files = tree.After(s.root, tree.Path(s.at.Key), min(footers, maxFilesAhead, int(s.planner.reach()/slotSize)))
	return slices.DeleteFunc(files, func(v s3src.Version) bool {
		return v.Size == 0 || named != footer.Named(v.Key) || !named && path.Ext(v.Key) != path.Ext(s.at.Key)
	}), footers
}

// load parses a footer in the background, once, and then plans again.
func (s *scan) load(v s3src.Version, pt *part) {
	if pt.loading {
		return
	}
	pt.loading = true
	p := s.planner
	go func() {
		if p.loaders.Acquire(s.ctx, 1) != nil {
			return
		}
		p.layoutOf(s.ctx, v)
		p.loaders.Release(1)
		p.mu.Lock()
		defer p.mu.Unlock()
		s.plan()
	}()
}

// fetch asks for the wanted chunks of one row group, and returns about how many bytes that is.
func (s *scan) fetch(v s3src.Version, l *layout, group int, open bool) (bytes int64) {
	var ranges []blockcache.Range
	covered := int64(0)
	for _, c := range l.groups[group] {
		if !s.wants(c.column) {
			continue
		}
		r := blockcache.Range{Start: c.start, End: min(c.end, c.start+maxOfChunk) + overshoot}
		if l.footer < int64(len(l.groups))*smallGroup || blockcache.BlockSize(v) == slotSize {
			r = blockcache.Range{Start: r.Start, End: r.End - overshoot}.Slots()
		}
		bytes += max(0, r.End-max(r.Start, covered))
		ranges, covered = append(ranges, r), r.End
	}
	priority := blockcache.Later
	if open {
		priority = blockcache.Soon
	}
	s.planner.cache.Prefetch(s.ctx, v, ranges, maxRequest, priority)
	return bytes
}
