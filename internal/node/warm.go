package node

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"pcfs/blockcache"
	"pcfs/internal/control"
	"pcfs/s3src"
)

const warmRequests = 32 // at a time

func (n *Node) warm(ctx context.Context, req control.WarmRequest, send func(control.WarmProgress)) error {
	if (req.Pin > 0 || req.From != "") && !byOwner(ctx) {
		return errNotOwner
	}
	jobs, err := n.warmJobs(ctx, req)
	if err != nil {
		return err
	}
	p := control.WarmProgress{Files: int64(len(jobs))}
	for _, j := range jobs {
		p.Total += j.Bytes()
	}
	if err := n.cache.Admit(jobs); err != nil {
		return err
	}
	var pinUntil time.Time
	if req.Pin > 0 {
		pinUntil = time.Now().Add(req.Pin)
	}

	var fetched, skipped atomic.Int64
	done := make(chan error, 1)
	go func() { done <- n.runWarm(ctx, jobs, pinUntil, &fetched, &skipped) }()
	for tick := time.Tick(100 * time.Millisecond); !p.Done; {
		send(p)
		select {
		case <-tick:
		case err := <-done:
			if p.Done = true; err != nil {
				p.Error = err.Error()
			}
		}
		p.Fetched, p.Skipped = fetched.Load(), skipped.Load()
	}
	send(p)
	return nil
}

// warmJobs lists afresh, so that what has just been written is warmed.
func (n *Node) warmJobs(ctx context.Context, req control.WarmRequest) (jobs []blockcache.Selection, err error) {
	now := time.Now()
	seen, tablets := map[s3src.Version]bool{}, map[int64]bool{}
	for _, path := range req.Paths {
		found, err := n.find(ctx, path, true, now)
		if err != nil {
			return nil, err
		}
		for _, v := range found.Files {
			if !seen[v] {
				seen[v], tablets[s3src.TabletID(v.Key)] = true, true
				jobs = append(jobs, blockcache.Selection{Version: v})
			}
		}
	}
	if req.From == "" {
		return jobs, nil
	}
	hot, err := n.peers.WarmFrom(ctx, req.From, slices.Collect(maps.Keys(tablets)))
	for i := range jobs {
		jobs[i].Blocks = hot[jobs[i].Version]
	}
	return slices.DeleteFunc(jobs, func(j blockcache.Selection) bool { return len(j.Blocks) == 0 }), err
}

func (n *Node) runWarm(ctx context.Context, jobs []blockcache.Selection, pinUntil time.Time, fetched, skipped *atomic.Int64) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(warmRequests)
	for _, j := range jobs {
		if j.Blocks == nil {
			j.Blocks = blockcache.Span(0, blockcache.BlockCount(j.Version))
		}
		for run := range slices.Chunk(j.Blocks, int(blockcache.StripeSize/blockcache.BlockSize(j.Version))) {
			if err := ctx.Err(); err != nil {
				_ = g.Wait() // its first error is the context's cause
				return context.Cause(ctx)
			}
			g.Go(func() error {
				got, err := n.cache.Warm(ctx, j.Version, run, pinUntil)
				if err == nil {
					fetched.Add(got)
					skipped.Add(blockcache.Selection{Version: j.Version, Blocks: run}.Bytes() - got)
				}
				return err
			})
		}
	}
	return g.Wait()
}
