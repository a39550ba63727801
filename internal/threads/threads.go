// Package threads ends the OS threads that a burst of blocking calls left idle.
//
// Go makes a thread for each read that blocks on a mount, ends none, and moves
// goroutines among them all. A thread that has once called DuckDB keeps its
// deepest stack, and a cache in each of DuckDB's two allocators, for as long as
// it lives. So memory would grow as one thread after another took its turn.
// Giving each connection a thread of its own would add two wake-ups to every call.
package threads

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"
)

// runtimeThreads is room for those that Go's runtime keeps for itself.
const runtimeThreads = 4

// Shed ends the spare threads each second, until ctx ends. It is not for a
// process whose children have a Pdeathsig, which follows the thread that forked.
func Shed(ctx context.Context) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		for range spare() {
			go runtime.LockOSThread() // a goroutine that ends while locked takes its thread with it
		}
	}
}

// spare counts the threads that are neither in a blocking call nor needed to run Go.
func spare() int {
	s := []metrics.Sample{{Name: "/sched/threads/total:threads"}, {Name: "/sched/goroutines/not-in-go:goroutines"}}
	metrics.Read(s)
	return int(s[0].Value.Uint64()) - int(s[1].Value.Uint64()) - runtime.GOMAXPROCS(0) - runtimeThreads
}
