package node

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"
)

// freeCost is what any request may take, so that a lease can always be released.
const freeCost = 16 << 10

var errOverBudget = errors.New("the mount's running requests name too many files for its memory; name fewer, or raise its --memory-limit")

// A chargedBody pays, as it is read, for the memory that its JSON will take once decoded.
type chargedBody struct {
	io.ReadCloser
	budget     *semaphore.Weighted
	cost, paid int64
}

func (b *chargedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	// However short a value is, it takes a place in a list and in a map or two.
	b.cost += int64(3*n + 128*bytes.Count(p[:n], []byte("{")) + 32*bytes.Count(p[:n], []byte(",")))
	if due := b.cost - freeCost - b.paid; due > 0 {
		if !b.budget.TryAcquire(due) {
			return 0, errOverBudget
		}
		b.paid += due
	}
	return n, err
}

func (b *chargedBody) refund() { b.budget.Release(b.paid) }
