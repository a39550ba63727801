package threads_test

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"pcfs/internal/threads"
)

func TestThreadsEndAfterABurst(t *testing.T) {
	await := func(what string, done func(threads int) bool) {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			tasks, err := os.ReadDir("/proc/self/task")
			if err == nil && done(len(tasks)) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("waited for %s: there are %d threads, and the error %v", what, len(tasks), err)
			}
		}
	}
	var pipe [2]int
	if err := syscall.Pipe(pipe[:]); err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(pipe[0])
	go threads.Shed(t.Context())

	resting := runtime.GOMAXPROCS(0) + 10
	var readers sync.WaitGroup
	for range resting + 64 {
		readers.Go(func() { _, _ = syscall.Read(pipe[0], make([]byte, 1)) }) // until the other end closes
	}
	await("the burst", func(n int) bool { return n >= resting+64 })
	if err := syscall.Close(pipe[1]); err != nil {
		t.Fatal(err)
	}
	readers.Wait()
	await("its threads to end", func(n int) bool { return n <= resting })
}
