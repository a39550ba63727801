package peer

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"pcfs/blockcache"
	"pcfs/internal/settings"
	"pcfs/s3src"
)

const (
	// A filler says this often that it is at work, and the asker holds S3 back
	// until fillSilence passes with no word or piece. So a filler that freezes
	// costs a second, not the fill's whole timeout.
	heartbeat   = 100 * time.Millisecond
	fillSilence = time.Second
	// fillGrace is the head start of each call while the fill group is being
	// heard. Its traffic delays answers, and each needless hedge is a second
	// read of S3 by a group that was set up to make one.
	fillGrace = 400 * time.Millisecond
)

var errTooManyFills = status.Error(codes.ResourceExhausted, "busy: too many fills are running")

// A stripe is the run of blocks that one node fills. No Fetch crosses its ends.
type stripe struct {
	version s3src.Version
	number  int64
}

func stripeOf(v s3src.Version, block int64) stripe {
	return stripe{v, block * blockcache.BlockSize(v) / blockcache.StripeSize}
}

// weight ranks a node for the stripe. Every asker picks the heaviest, and a
// change of members moves only the stripes of the node that came or went.
func (st stripe) weight(addr string) uint64 {
	return mix(mix(hash(st.version.Key)+uint64(st.number)) ^ hash(addr))
}

// mix is SplitMix64's finaliser. FNV alone would rank similar addresses alike for every stripe.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// fillGroup returns the other members of the fill group.
func (n *Node) fillGroup(s *settings.Mount) (group []*remote) {
	if s.FillGroup == "" {
		return nil
	}
	for _, r := range n.remotes.all() {
		if r.member != nil && r.member.Group == s.FillGroup && n.mayAsk(s, r.member) {
			group = append(group, r)
		}
	}
	return group
}

// filler returns who fills a stripe, or nil if that falls to this node.
func (n *Node) filler(s *settings.Mount, st stripe) (best *remote) {
	var most uint64
	if n.self.Group == s.FillGroup {
		most = st.weight(n.self.Addr)
	}
	for _, r := range n.fillGroup(s) {
		if w := st.weight(r.addr); w >= most && r.member.covers(st.version.Key) && !r.paused() {
			best, most = r, w
		}
	}
	return best
}

// fills counts the stripes being filled. Askers of one stripe share its reads
// of S3, and so they share its place under the limit.
type fills struct {
	mu      sync.Mutex
	running map[stripe]int
}

func (f *fills) begin(st stripe, limit int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running[st] == 0 && int64(len(f.running)) >= limit {
		return false
	}
	f.running[st]++
	return true
}

func (f *fills) end(st stripe) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running[st]--; f.running[st] == 0 {
		delete(f.running, st)
	}
}

// fill reads blocks from S3 for a peer. If that fails or times out, the reply
// is a miss: the asker then reads S3 itself, and sees any error at first hand.
func (n *Node) fill(ctx context.Context, v s3src.Version, blocks []int64, out *sender) error {
	s, st := n.settings.Get(), stripeOf(v, blocks[0])
	n.count.fillsRequested.Add(1)
	if !n.fills.begin(st, s.MaxFills) {
		n.count.fillsRejected.Add(1)
		return errTooManyFills
	}
	defer n.fills.end(st)

	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, cancel := context.WithTimeout(ctx, s.FillTimeout)
	defer cancel()
	beating.Go(func() {
		for out.send(piece{}) == nil && sleep(ctx, heartbeat) {
		}
	})
	switch err := n.cache.Serve(ctx, v, blocks, true, out.block); {
	case err == nil:
		n.count.fillsOK.Add(1)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		n.count.fillTimeouts.Add(1)
	case ctx.Err() == nil:
		n.log.Debug("a fill failed", "object", v, "err", err)
	}
	return nil
}
