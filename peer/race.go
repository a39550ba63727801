package peer

import (
	"context"
	"sync/atomic"
	"time"

	"pcfs/blockcache"
	"pcfs/internal/settings"
	"pcfs/s3src"
)

// A fetch is a blockcache.Fetch.
type fetch interface {
	Pending() []int64
	Done() <-chan struct{}
	Hurried() <-chan struct{}
	Deliver(*blockcache.Block, blockcache.Origin) bool
	Widen()
	FromS3(context.Context) error
	Note(blockcache.EventKind, time.Duration)
}

// Fetch delivers the blocks of f from peers, from S3, or from both.
func (n *Node) Fetch(ctx context.Context, f *blockcache.Fetch) error {
	return n.fetch(ctx, f.Version, f)
}

func (n *Node) fetch(ctx context.Context, v s3src.Version, f fetch) error {
	s, blocks := n.settings.Get(), f.Pending()
	if !n.asksPeers(s) || len(blocks) == 0 {
		f.Widen()
		return f.FromS3(ctx)
	}
	tablet := s3src.TabletID(v.Key)
	known := n.table.lookup(tablet)
	if known.ask {
		n.discoverFor(f, tablet)
	}
	steps := n.plan(s, stripeOf(v, blocks[0]), known.order)
	if len(steps) == 0 {
		f.Widen()
		return f.FromS3(ctx)
	}
	r := &race{n: n, s: s, f: f, version: v, tablet: tablet, news: known.news, steps: steps, blocks: len(blocks), walked: make(chan struct{})}
	r.current.Store(&attempt{step: steps[0], started: time.Now()})
	return r.run(ctx)
}

func (n *Node) discoverFor(f fetch, tablet int64) {
	began := time.Now()
	if round := n.discover(tablet); round != nil {
		go func() {
			if await(n.ctx, round.done) {
				f.Note(blockcache.Discovered, time.Since(began))
			}
		}()
	}
}

// A race is one miss that has candidates. A goroutine walks through them, while
// the caller decides when S3 starts. Each block comes from whichever has it first.
type race struct {
	n       *Node
	s       *settings.Mount
	f       fetch
	version s3src.Version
	tablet  int64
	news    int64 // the tablet's, when the race began
	steps   []step
	blocks  int
	racing  bool // or else S3 waits for the walk to end

	stopS3  context.CancelFunc
	current atomic.Pointer[attempt]
	// These are the walk's until it closes walked.
	won    int  // blocks that peers delivered first
	noted  bool // the winner has been told to the observer
	cutOff bool // it was cancelled during a call
	walked chan struct{}
}

func (r *race) run(ctx context.Context) error {
	n := r.n
	racing := r.s.Race && n.beginRace(r.s.MaxRaces)
	if r.racing = racing; !racing {
		n.count.sequential.Add(1)
	}
	peerCtx, stopPeers := context.WithCancel(ctx)
	defer stopPeers()
	s3Ctx, stopS3 := context.WithCancel(ctx)
	defer stopS3()
	r.stopS3 = stopS3
	go func() {
		defer close(r.walked)
		r.walk(peerCtx)
		if racing {
			n.races.Add(-1)
		}
	}()

	hedged := r.awaitS3Turn(racing)
	if closed(r.walked) {
		r.f.Widen()
	}
	s3Began := time.Now()
	err := r.f.FromS3(s3Ctx)
	if hedged {
		<-n.s3Legs
	}
	if err == nil && s3Ctx.Err() == nil {
		stopPeers()
	}
	<-r.walked // if S3 has failed, a peer may yet deliver
	if len(r.f.Pending()) > 0 {
		return err
	}
	if last := r.current.Load(); hedged && r.cutOff && !r.peersWon() && !last.started.After(s3Began.Add(time.Millisecond)) {
		last.lostRace(last.started)
	}
	if racing {
		r.countWinner()
	}
	return nil
}

func (n *Node) beginRace(limit int64) bool {
	if n.races.Add(1) > limit {
		n.races.Add(-1)
		return false
	}
	return true
}

// awaitS3Turn returns when S3 should be read for whatever is still pending. It
// reports whether that is a hedge, which holds one of s3Legs.
func (r *race) awaitS3Turn(racing bool) (hedged bool) {
	var due <-chan time.Time
	var legs chan<- struct{}
	if racing && r.s.HedgeDelay == 0 {
		legs = r.n.s3Legs
	} else if racing {
		due = time.After(r.s.HedgeDelay)
	}
	for {
		select {
		case <-r.walked:
			return false
		case <-r.f.Hurried():
			return false
		case <-due:
			if lead := r.peersLead(); lead > 0 {
				due = time.After(lead)
			} else if len(r.f.Pending()) > 0 {
				legs = r.n.s3Legs
			}
		case legs <- struct{}{}:
			r.n.count.hedged.Add(1)
			return true
		}
	}
}

// peersLead is how much longer the peers have earned to keep S3 waiting.
func (r *race) peersLead() time.Duration {
	now := r.current.Load()
	lead := now.lead()
	if heard := r.n.fillHeard.Load(); heard != nil && time.Since(*heard) < fillSilence {
		lead = max(lead, time.Until(now.started.Add(fillGrace)))
	}
	if heard := now.heard.Load(); heard != nil {
		lead = max(lead, time.Until(heard.Add(fillSilence)))
	}
	return lead
}

func (r *race) peersWon() bool { return 2*r.won >= r.blocks }

func (r *race) countWinner() {
	c := r.n.count
	if r.peersWon() {
		c.peerWins.Add(1)
		r.noteWinner(blockcache.PeerWonRace)
		return
	}
	if r.cutOff {
		c.s3WinsSlower.Add(1)
	} else {
		c.s3WinsMissed.Add(1)
	}
	c.s3Wins.Add(1)
	r.noteWinner(blockcache.S3WonRace)
}

func (r *race) noteWinner(kind blockcache.EventKind) {
	if r.racing && !r.noted {
		r.noted = true
		r.f.Note(kind, 0)
	}
}

// walk asks the candidates in turn for the blocks that are pending.
func (r *race) walk(ctx context.Context) {
	n := r.n
	buffered := min(r.version.Size, streamWindow+pieceLen)
	if n.buffers.Acquire(ctx, buffered) != nil {
		return
	}
	defer n.buffers.Release(buffered)

	misses, onlyFill := 0, false
	for _, next := range r.steps {
		if next.fill {
			r.f.Widen() // it is a read of S3, by another node
		}
		blocks := r.f.Pending()
		if len(blocks) == 0 || ctx.Err() != nil {
			return
		}
		if onlyFill && !next.fill {
			continue
		}
		permit, ok := next.admit()
		if !ok {
			continue
		}
		o := r.ask(ctx, next, permit, blocks)
		r.cutOff = o == cancelled
		if n.table.record(r.tablet, next.addr, next.group, o) {
			n.count.evictions.Add(1)
		}
		switch {
		case next.fill && (o == miss || o == busy):
			return
		case o == miss:
			misses++
		case o == busy:
			onlyFill = true // the head start has gone on waiting
		}
	}
	if misses == len(r.steps) && n.table.allMissed(r.tablet, r.news) {
		n.count.cooldowns.Add(1)
	}
}
