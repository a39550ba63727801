//go:build cgo

package server

import (
	"context"
	"net"
	"time"
)

// The limits on what all clients together have sent and not had answered.
// Without them each connection could hold a statement of the largest size, and
// many times that in tokens.
const (
	LargeRequestBytes = 256 << 10
	MaxLargeRequests  = 16          // another waits until one ends; over MySQL, with its rest unread
	largeReadTimeout  = time.Minute // so that a stalled sender gives up its place
)

// An intake reads one client's requests, and holds a place while one is large.
type intake struct {
	from   net.Conn
	ctx    context.Context
	places chan struct{} // the server's
	size   int
	large  bool
}

func (in *intake) Read(p []byte) (int, error) {
	if in.size >= LargeRequestBytes && !in.large {
		select {
		case in.places <- struct{}{}:
			in.large = true
		case <-in.ctx.Done():
			return 0, context.Cause(in.ctx)
		}
		if err := in.from.SetReadDeadline(time.Now().Add(largeReadTimeout)); err != nil {
			return 0, err
		}
	}
	n, err := in.from.Read(p[:min(len(p), LargeRequestBytes)])
	in.size += n
	return n, err
}

// answered ends the request.
func (in *intake) answered() {
	if in.large {
		<-in.places
	}
	in.size, in.large = 0, false
}
