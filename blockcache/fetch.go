package blockcache

import (
	"context"
	"errors"
	"slices"
	"time"

	"pcfs/s3src"
)

var errClosed = errors.New("the cache is closed")

// A Fetch is a run of adjacent blocks that someone has promised to deliver.
// Everyone who wants one of them waits for it. Its methods may be called
// concurrently, and after it has ended.
type Fetch struct {
	Version s3src.Version

	cache   *Cache
	obj     *object
	class   class
	begun   chan struct{} // closed when a source has shown that it has the version, or the fetch ends
	done    chan struct{}
	hurried chan struct{}

	// Guarded by cache.mu.
	pending []*resident
	arrived []*resident // waiting for the rest of their slot, to be written with it
	mark    time.Time   // of the start, or of the last delivery
	err     error
}

// claim starts fetches for those of blocks that are nowhere yet, in runs of at
// most run bytes. It stops where memory ends, and returns the blocks that are left.
//
// Cancelling ctx abandons the fetches, so a reader passes the cache's own: one
// interrupted read must not fail the others that wait for its block.
func (c *Cache) claim(ctx context.Context, o *object, blocks []int64, cl class, run int64) (left []int64) {
	for len(blocks) > 0 && !c.closed {
		if o.has(blocks[0]) {
			blocks = blocks[1:]
			continue
		}
		n, cost := 0, int64(0)
		most := int(min(run, StripeSize-blocks[0]*o.blockSize%StripeSize) / o.blockSize)
		for n < min(most, len(blocks)) && blocks[n] == blocks[0]+int64(n) && !o.has(blocks[n]) {
			cost += memoryCost(o, blocks[n])
			n++
		}
		if cl.ahead() && c.ahead.running >= maxPrefetches || !c.fits(cl, cost) {
			break
		}
		c.memory.used += cost
		c.launch(ctx, o, blocks[:n], cl)
		blocks = blocks[n:]
	}
	return blocks
}

func (o *object) has(index int64) bool { return o.resident[index] != nil || o.slot(index) != nil }

func (c *Cache) launch(ctx context.Context, o *object, blocks []int64, cl class) {
	f := &Fetch{
		Version: o.version, cache: c, obj: o, class: cl, mark: time.Now(),
		begun: make(chan struct{}), done: make(chan struct{}), hurried: make(chan struct{}),
	}
	if o.resident == nil {
		o.resident = make(map[int64]*resident)
	}
	for _, i := range blocks {
		f.pending = append(f.pending, f.promise(i))
	}
	o.refs++
	c.fetches++
	if cl.ahead() {
		c.ahead.running++
	}
	peers := c.peers
	c.workers.Go(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.ctx, cancel)()
		var err error
		if peers != nil && cl != peerFill && cl != warmUp {
			err = peers.Fetch(ctx, f)
		} else {
			f.Widen()
			err = f.FromS3(ctx)
		}
		if ctx.Err() != nil {
			err = context.Canceled
		}
		f.finish(err)
	})
}

func (f *Fetch) promise(index int64) *resident {
	r := &resident{
		obj: f.obj, index: index, fetch: f, warmed: f.class == warmUp,
		ready: make(chan struct{}), written: make(chan struct{}),
	}
	if f.class.ahead() || f.class == peek {
		r.heat.ahead = f.obj.chunksOf(index)
	}
	f.obj.resident[index] = r
	return r
}

func (f *Fetch) finish(err error) {
	c := f.cache
	if errors.Is(err, s3src.ErrChanged) {
		// Before the readers hear of it, so that their next open finds the new version.
		f.Note(Changed, 0)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(f.pending) > 0 {
		if err == nil {
			err = errors.New("the fetch ended without its blocks")
		}
		if f.err = err; !errors.Is(err, context.Canceled) {
			f.obj.failedAt = time.Now()
		}
		for _, r := range f.pending {
			r.err = err
			close(r.ready)
			close(r.written)
			c.forget(r)
		}
		f.pending = nil
	}
	f.writeArrived()
	closeOnce(f.begun)
	closeOnce(f.done)
	c.fetches--
	if f.class.ahead() {
		c.ahead.running--
	}
	c.release(f.obj)
	c.pump()
}

// closeOnce needs the lock that guards ch.
func closeOnce(ch chan struct{}) {
	select {
	case <-ch:
	default:
		close(ch)
	}
}

// Pending returns the blocks that nobody has delivered yet, in order.
func (f *Fetch) Pending() []int64 {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	blocks := make([]int64, len(f.pending))
	for i, r := range f.pending {
		blocks[i] = r.index
	}
	return blocks
}

// Done is closed when no block is pending.
func (f *Fetch) Done() <-chan struct{} { return f.done }

// Hurried is closed when a peer's fill or a warm-up waits for this fetch. S3
// must then start at once, because neither may wait on another peer.
func (f *Fetch) Hurried() <-chan struct{} { return f.hurried }

// Note passes an event to the cache's observer.
func (f *Fetch) Note(kind EventKind, took time.Duration) {
	f.cache.cfg.Observe(Event{Kind: kind, Version: f.Version, Took: took})
}

// Deliver hands a filled block to its readers and to the disk, and reports
// whether it came first. Either way it takes over the caller's reference.
func (f *Fetch) Deliver(b *Block, from Origin) bool {
	b.seal()
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(f.pending, func(r *resident) bool { return r.index == b.Index })
	if at < 0 {
		b.Release()
		return false
	}
	r := f.pending[at]
	f.pending = slices.Delete(f.pending, at, at+1)

	n, now := int64(len(b.Data)), time.Now()
	if from.Peer == "" {
		c.count.s3Bytes.Add(n)
	} else {
		c.count.peerBytes.Add(n)
	}
	if r.heat.ahead != 0 {
		c.count.prefetched.Add(n)
	}
	c.cfg.Observe(Event{Kind: Delivered, Version: f.Version, Index: b.Index, From: from, Took: now.Sub(f.mark)})
	f.mark = now

	r.block, r.state = b, unwritten
	close(r.ready)
	closeOnce(f.begun)
	if len(f.pending) == 0 {
		close(f.done)
	}
	c.writes.pending++
	if len(f.arrived) > 0 && !f.arrived[len(f.arrived)-1].precedes(r) {
		f.writeArrived()
	}
	if f.arrived = append(f.arrived, r); at == len(f.pending) || !r.precedes(f.pending[at]) {
		f.writeArrived()
	}
	return true
}

// precedes reports whether next follows r directly, in the same slot.
func (r *resident) precedes(next *resident) bool {
	return next.index == r.index+1 && r.obj.slotOf(next.index) == r.obj.slotOf(r.index)
}

func (f *Fetch) writeArrived() {
	if len(f.arrived) > 0 {
		f.cache.enqueueWrite(f.arrived)
		f.arrived = nil
	}
}

// FromS3 reads the pending blocks from S3, with one request for each run of
// adjacent ones, and delivers each as it arrives.
func (f *Fetch) FromS3(ctx context.Context) error {
	for {
		blocks := f.Pending()
		if len(blocks) == 0 {
			return nil
		}
		n := 1
		for n < len(blocks) && blocks[n] == blocks[0]+int64(n) {
			n++
		}
		if err := f.readRun(ctx, blocks[:n]); err != nil {
			return err
		}
	}
}

// Widen adds to a reader's miss the missing blocks on either side, up to the ends
// of its slots. It is called once only S3 is left to ask: any sooner, and a peer
// that holds just what was read would not do.
func (f *Fetch) Widen() {
	c, o := f.cache, f.obj
	c.mu.Lock()
	defer c.mu.Unlock()
	take := func(index, beside int64) bool {
		if index < 0 || index >= BlockCount(f.Version) || o.slotOf(index) != o.slotOf(beside) || o.has(index) || !c.fits(f.class, memoryCost(o, index)) {
			return false
		}
		c.memory.used += memoryCost(o, index)
		return true
	}
	if len(f.pending) == 0 || f.class != wideDemand {
		return
	}
	for i := f.pending[0].index; take(i-1, i); i-- {
		f.pending = slices.Insert(f.pending, 0, f.promise(i-1))
	}
	for i := f.pending[len(f.pending)-1].index; take(i+1, i); i++ {
		f.pending = append(f.pending, f.promise(i+1))
	}
}

func (f *Fetch) readRun(ctx context.Context, blocks []int64) error {
	c, began := f.cache, time.Now()
	off := blocks[0] * f.obj.blockSize
	n := min(int64(len(blocks))*f.obj.blockSize, f.Version.Size-off)
	c.count.s3Reads.Add(1)
	body, err := c.cfg.Bucket.ReadRange(ctx, f.Version, off, n)
	if err != nil {
		return err
	}
	defer body.Close()
	c.mu.Lock()
	closeOnce(f.begun)
	c.mu.Unlock()
	for _, i := range blocks {
		b := NewBlock(f.Version, i)
		if err := b.fill(body); err != nil {
			b.Release()
			return err
		}
		f.Deliver(b, Origin{})
	}
	c.noteS3Rate(n, time.Since(began))
	return nil
}
