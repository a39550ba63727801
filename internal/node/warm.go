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

type warmJob struct {
	version s3src.Version
	blocks  []int64 // nil for all
}

func (j warmJob) bytes() int64 {
	if j.blocks == nil {
		return j.version.Size
	}
	return bytesOf(j.version, j.blocks)
}

func bytesOf(v s3src.Version, blocks []int64) (n int64) {
	for _, i := range blocks {
		n += blockcache.BlockLen(v, i)
	}
	return n
}

func (n *Node) warm(ctx context.Context, req control.WarmRequest, send func(control.WarmProgress)) error {
	if (req.Pin > 0 || req.From != "") && !byOwner(ctx) {
		return errNotOwner
	}
	jobs, err := n.warmJobs(ctx, req)
	if err != nil {
		return err
	}
	p := control.WarmProgress{Files: int64(len(jobs))}
	versions := make([]s3src.Version, len(jobs))
	for i, j := range jobs {
		p.Total, versions[i] = p.Total+j.bytes(), j.version
	}
	if err := n.cache.Admit(versions, p.Total); err != nil {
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
func (n *Node) warmJobs(ctx context.Context, req control.WarmRequest) (jobs []warmJob, err error) {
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
				jobs = append(jobs, warmJob{version: v})
			}
		}
	}
	if req.From == "" {
		return jobs, nil
	}
	hot, err := n.peers.WarmFrom(ctx, req.From, slices.Collect(maps.Keys(tablets)))
	for i := range jobs {
		jobs[i].blocks = hot[jobs[i].version]
	}
	return slices.DeleteFunc(jobs, func(j warmJob) bool { return len(j.blocks) == 0 }), err
}

func (n *Node) runWarm(ctx context.Context, jobs []warmJob, pinUntil time.Time, fetched, skipped *atomic.Int64) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(warmRequests)
	for _, j := range jobs {
		if j.blocks == nil {
			j.blocks = blockcache.Span(0, blockcache.BlockCount(j.version))
		}
		for run := range slices.Chunk(j.blocks, int(blockcache.StripeSize/blockcache.BlockSize(j.version))) {
			if err := ctx.Err(); err != nil {
				_ = g.Wait() // its first error is the context's cause
				return context.Cause(ctx)
			}
			g.Go(func() error {
				got, err := n.cache.Warm(ctx, j.version, run, pinUntil)
				if err == nil {
					fetched.Add(got)
					skipped.Add(bytesOf(j.version, run) - got)
				}
				return err
			})
		}
	}
	return g.Wait()
}
