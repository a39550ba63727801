package peer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"pcfs/blockcache"
)

const (
	// callTimeout is what ends a call to a silent peer when no race does. It
	// travels with the call, and frees the peer from a silent asker too.
	callTimeout = 5 * time.Second
	// assumedS3Rate, in bytes a second, stands until S3 has been measured.
	assumedS3Rate = 64 << 20
)

// An attempt is one step of a race, under way.
type attempt struct {
	step
	started time.Time
	heard   atomic.Pointer[time.Time] // its last message, if it is of the fill group
	blocks  int                       // that arrived, first or not
}

// ask makes one call, and tells the peer's health and the counters how it ended.
func (r *race) ask(ctx context.Context, next step, permit permit, blocks []int64) outcome {
	timeout := callTimeout
	if next.fill {
		timeout += r.s.FillTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(permit.slowed, cancel)()

	a, c := &attempt{step: next, started: time.Now()}, r.n.count
	r.current.Store(a)
	c.calls.Add(1)
	err := r.receive(ctx, a, blocks)
	o, took := classify(err, a.blocks), time.Since(a.started)
	permit.done(o, err)
	switch o {
	case cancelled:
		return o
	case hit:
		if took < r.s.HedgeDelay {
			a.earn(r.s.HedgeDelay) // S3's wait for the first byte, which its rate understates for a small block
		}
		if next.group == r.n.self.Group {
			c.sameGroup.Add(1)
		} else {
			c.crossGroup.Add(1)
		}
	case miss:
		c.misses.Add(1)
	case busy:
		c.busy.Add(1)
	case failure:
		c.failures.Add(1)
	}
	c.latency(took)
	return o
}

func classify(err error, blocks int) outcome {
	code := status.Code(err)
	switch {
	case code == codes.Canceled || errors.Is(err, context.Canceled):
		return cancelled
	case blocks > 0 && (code == codes.OK || code == codes.ResourceExhausted):
		return hit
	case code == codes.ResourceExhausted:
		return busy
	case code == codes.OK || code == codes.PermissionDenied || code == codes.Unimplemented:
		return miss // it has nothing for this node, and is none the worse for that
	}
	return failure
}

// receive delivers the peer's blocks as they arrive.
func (r *race) receive(ctx context.Context, a *attempt, blocks []int64) error {
	cc, release, err := a.connect()
	if err != nil {
		return err
	}
	defer release()
	stream, err := request(ctx, cc, fetchMethod, fetchRequest{r.n.self.identity, version(r.version), blocks, a.fill})
	if err != nil {
		return err
	}
	in := &assembler{version: r.version, wanted: blocks}
	defer in.close()
	origin := blockcache.Origin{Peer: a.addr, CrossGroup: a.group != r.n.self.Group}
	s3Rate := time.Duration(cmp.Or(r.n.cache.S3Rate(), assumedS3Rate))
	for {
		err := stream.RecvMsg(in)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if r.s.FillGroup != "" && a.group == r.s.FillGroup {
			now := time.Now()
			a.heard.Store(&now)
			r.n.fillHeard.Store(&now)
		}
		if err != nil && in.block != nil {
			return errShort
		} else if err != nil {
			return nil
		}
		a.earn(time.Duration(in.last) * time.Second / s3Rate)
		b, err := in.take()
		if err != nil {
			return err
		}
		if b == nil {
			continue
		}
		a.blocks++
		// Before the deciding block, since its reader's query may end before this call does.
		if !r.noted && 2*(r.won+1) >= r.blocks && slices.Contains(r.f.Pending(), b.Index) {
			r.noteWinner(blockcache.PeerWonRace)
		}
		if r.f.Deliver(b, origin) {
			r.won++
			if closed(r.f.Done()) {
				r.stopS3()
			}
		}
	}
}
