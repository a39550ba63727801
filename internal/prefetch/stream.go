package prefetch

import (
	"context"
	"sync"

	"pcfs/blockcache"
	"pcfs/internal/footer"
	"pcfs/s3src"
)

const (
	// slack is how far out of order the kernel's requests for one run may arrive.
	slack = 512 << 10
	// spill is how far the kernel's own read-ahead may pass what a program asked
	// for: two of the mount's largest requests.
	spill = 2*256<<10 + pageSize
	// confident is the length of run past which a window grows faster than the run.
	confident = 5 << 20
	// long is how far into a run its bytes become a stream, which the cache keeps out of the page cache.
	long = 32 << 20
	// A window is kept in many requests, since each has a limited rate.
	requestsInWindow = 6
)

// A Stream follows the reads of one open file.
type Stream struct {
	planner *Planner
	version s3src.Version
	cached  bool // wholly, when it was opened
	ctx     context.Context
	cancel  context.CancelFunc

	mu       sync.Mutex
	runs     [8]run // the latest first; threads share a handle
	head     int64  // how much has been read in one run from the start
	columnar bool   // some read has not belonged to that run
	scans    []*scan
	layout   *layout
}

// A run is a stretch of the file that has been read in order.
type run struct{ start, end, fetched int64 }

// Open starts following a reader of v.
func (p *Planner) Open(v s3src.Version) *Stream {
	s := &Stream{planner: p, version: v}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	cached := p.cache.CachedBytes(v)
	s.cached = cached == v.Size

	p.mu.Lock()
	defer p.mu.Unlock()
	if s.scans = p.leasesOf(v); s.scans == nil {
		p.openInFolder(v, s.cached)
		p.openInTree(v, s.cached)
		if footer.Named(v.Key) {
			s.scans = p.scanOf(v, !s.cached)
		}
	}
	for _, scan := range s.scans {
		scan.open(v, s.cached)
	}
	return s
}

// Close drops what was being fetched for this reader alone.
func (s *Stream) Close() {
	s.cancel()
	if s.head > 0 && s.head < s.version.Size || s.columnar {
		s.planner.noteTaken(s.version, s.head, s.columnar)
	}
}

// Read is called before a read is served. It reports whether what lies around the
// read is known to be of no interest.
func (s *Stream) Read(ctx context.Context, off, n int64) (exact bool) {
	v := s.version
	end := min(off+n, v.Size)
	s.mu.Lock()
	defer s.mu.Unlock()
	r, adjoins := s.extend(off, end)
	limit := v.Size
	if r.start == 0 && !s.columnar {
		if s.head = r.end; s.head == v.Size {
			s.planner.noteTaken(v, v.Size, false)
		}
	} else if v.Size > slotSize && !s.cached {
		if s.scans == nil && s.layout == nil && end == v.Size && !adjoins {
			s.suspectParquet(ctx)
		}
		if s.scans != nil {
			limit, exact = s.readColumns(ctx, off, end, adjoins)
		}
	}
	s.readAhead(r, limit)
	return exact
}

// readAhead moves a run's window on, but not past limit.
func (s *Stream) readAhead(r *run, limit int64) {
	length := r.end - r.start
	if length <= spill {
		return
	}
	// Until then the waste is at most what was read.
	window := max(length, slotSize)
	if length > confident {
		window = min(8*length, s.planner.reach())
	}
	// Windows end on whole requests, so that each advance adds a full one.
	request := int64(slotSize)
	for request < blockcache.StripeSize && 2*request*requestsInWindow <= window {
		request *= 2
	}
	from, to := max(r.fetched, r.end), min(limit, (r.end+window)/request*request)
	if from < to {
		r.fetched = to
		priority := blockcache.Soon
		if from-r.start > long {
			priority = blockcache.Stream
		}
		s.planner.cache.Prefetch(s.ctx, s.version, between(from, to), request, priority)
	}
}

// extend adds a read to the run that it continues, or begins one. It reports
// whether the read began where another ended, or is the kernel's, out of order.
func (s *Stream) extend(off, end int64) (r *run, adjoins bool) {
	at, next := len(s.runs)-1, run{start: off, end: end}
	for i, old := range s.runs {
		if old.end > 0 && off >= old.end-slack && off <= old.end+slack {
			at, next, adjoins = i, old, off == old.end || old.end-old.start > spill/2
			if next.end = max(old.end, end); off < old.start {
				next.start = off
			} else if off > old.end && old.end-old.start <= spill {
				next.start = off // near a short run is no evidence of order
			}
			break
		}
	}
	copy(s.runs[1:], s.runs[:at])
	s.runs[0] = next
	return &s.runs[0], adjoins
}

// suspectParquet looks at a file whose name does not say Parquet, but whose
// reader went for its end.
func (s *Stream) suspectParquet(ctx context.Context) {
	p := s.planner
	if s.layout = p.layoutOf(ctx, s.version); s.layout.groups == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.scans = p.scanOf(s.version, true)
	s.scans[0].open(s.version, false)
}

// readColumns returns how far a sequential window may go: to the end of the
// column chunk, since the next one may be of no interest.
func (s *Stream) readColumns(ctx context.Context, off, end int64, adjoins bool) (limit int64, exact bool) {
	p := s.planner
	if s.layout == nil {
		s.layout = p.layoutOf(ctx, s.version)
	}
	if s.layout.groups == nil {
		return s.version.Size, false
	}
	if s.columnar = true; end > s.layout.footer && !adjoins {
		return 0, true // a generous read of the footer says nothing of the chunks before it
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, scan := range s.scans {
		if !scan.renew() {
			s.scans[i] = p.scanOf(s.version, true)[0]
		}
		limit = max(limit, s.scans[i].read(s.version, s.layout, off, end, adjoins))
		exact = exact || s.scans[i].hinted() || s.scans[i].groups.used > learnt
	}
	return limit, exact
}
