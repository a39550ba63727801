package soak

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"pcfs/integration/harness"
)

// A usage is what one process holds while it is idle.
type usage struct {
	process                              string
	residentMiB, goroutines, descriptors int
}

// A sample has the usage of each node, and then the sidecar's.
type sample []usage

func (s *soak) sample() (all sample) {
	s.bucket.Idle()
	for _, n := range s.nodes {
		n.Settle()
		// The pool of idle connections is as large as the last burst happened to be.
		n.s3.SetKeepAlivesEnabled(false)
		n.s3.SetKeepAlivesEnabled(true)
	}
	for _, n := range s.nodes {
		all = append(all, s.usageOf(n.name, n.HTTPAddr, n.host.do))
	}
	all = append(all, s.usageOf("sidecar", s.tables.sidecar.HTTPAddr, func(f func() error) error { return f() }))
	text := "recovered; MiB, goroutines, descriptors:"
	for _, u := range all {
		text += fmt.Sprintf("  %s %d %d %d", u.process, u.residentMiB, u.goroutines, u.descriptors)
	}
	s.notef("%s", text)
	return all
}

func (s *soak) usageOf(process, addr string, onHost func(func() error) error) usage {
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, addr string) (c net.Conn, err error) {
			err = onHost(func() (err error) {
				c, err = net.Dial(network, addr)
				return err
			})
			return c, err
		},
	}}
	resp, err := client.Get("http://" + addr + "/metrics")
	harness.Check(s, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	harness.Check(s, err)
	metric := func(name string) int {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		n, err := strconv.ParseFloat(value, 64)
		harness.Check(s, err)
		return int(n)
	}
	return usage{process, metric("process_resident_memory_bytes") / harness.MiB, metric("go_goroutines"), metric("process_open_fds")}
}

// wantFlat compares the end with the most that the first half of the run held.
func (s *soak) wantFlat(samples []sample) {
	for _, n := range s.nodes {
		n.notePeak()
		if s.Logf("%s peaked at %d MiB", n.name, n.peak/harness.MiB); n.peak > memoryLimit && !harness.Racing() {
			s.Errorf("that is over its limit of %d MiB", memoryLimit/harness.MiB)
		}
	}
	for i, end := range samples[len(samples)-1] {
		var early usage
		for _, sample := range samples[:(len(samples)+1)/2] {
			u := sample[i]
			early = usage{"", max(early.residentMiB, u.residentMiB), max(early.goroutines, u.goroutines), max(early.descriptors, u.descriptors)}
		}
		if end.goroutines > early.goroutines+30 || end.descriptors > early.descriptors+10 {
			s.Errorf("%s went from %d goroutines and %d descriptors to %d and %d",
				end.process, early.goroutines, early.descriptors, end.goroutines, end.descriptors)
		}
		// Memory takes a few rounds to reach its level, which a node that restarts never does.
		restarts := i < len(s.nodes) && mortal(s, s.nodes[i])
		if len(samples) > 6 && !restarts && end.residentMiB > early.residentMiB*5/4 {
			s.Errorf("%s went from %d MiB to %d", end.process, early.residentMiB, end.residentMiB)
		}
	}
}
