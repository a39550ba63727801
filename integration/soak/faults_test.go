package soak

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"pcfs/integration/harness"
)

// A fault befalls one node.
type fault struct {
	name   string
	suits  func(*soak, *node) bool
	inject func(s *soak, n *node, lasts time.Duration) (heal func())
}

func anyNode(*soak, *node) bool    { return true }
func mortal(s *soak, n *node) bool { return n != s.steady() }

func nodeFaults() []fault {
	return []fault{
		{"node killed", mortal, func(_ *soak, n *node, _ time.Duration) func() { return n.takeDown(n.Kill) }},
		{"node stopped", mortal, func(_ *soak, n *node, _ time.Duration) func() { return n.takeDown(n.Stop) }},
		{"node killed, its cache and index damaged", mortal, func(s *soak, n *node, _ time.Duration) func() {
			defer s.damage(n, "blocks", "index")
			return n.takeDown(n.Kill)
		}},
		{"node frozen", anyNode, func(_ *soak, n *node, lasts time.Duration) func() {
			n.Freeze()
			// By a timer, since starting a program closes our files, which may wait for the node.
			time.AfterFunc(lasts, n.Thaw)
			return n.Thaw
		}},
		{"link cut", anyNode, func(_ *soak, n *node, _ time.Duration) func() {
			n.hub.cut(n.name)
			return func() { n.hub.heal(n.name) }
		}},
		{"cache disk filled", anyNode, (*soak).fillDisk},
		{"open cache files damaged", func(_ *soak, n *node) bool { return !n.passthrough }, func(s *soak, n *node, _ time.Duration) func() {
			s.damage(n, "blocks")
			return func() { s.damage(n, "blocks") }
		}},
		{"closed cache files damaged", func(_ *soak, n *node) bool { return n.passthrough }, func(s *soak, n *node, _ time.Duration) func() {
			return func() { // once S3 is well, so that readers leave soon
				n.gate.Lock()
				defer n.gate.Unlock()
				s.damage(n, "blocks")
			}
		}},
	}
}

// round injects each fault once, in a random order. Each comes with one of
// S3's lesser faults and, in a long run, perhaps with a fault on another node.
func (s *soak) round(number int) {
	faults, troubles := nodeFaults(), s3Troubles()
	for i, pick := range s.rand.Perm(len(faults)) {
		lasts, step := 500*time.Millisecond, []fault{faults[pick]}
		if *duration > 0 {
			// The longest outlasts gossip's patience with a silent member.
			lasts = []time.Duration{1, 2, 3, 4, 6, 15}[s.rand.IntN(6)] * time.Second
			if other := s.rand.IntN(2 * len(faults)); other < len(faults) {
				step = append(step, faults[other])
			}
		}
		if s.step(step, troubles[(i+number)%len(troubles)], lasts); s.Failed() {
			return
		}
	}
	s.outage(*duration > 0 && number%2 == 0)
}

func (s *soak) step(faults []fault, t trouble, lasts time.Duration) {
	var heals []func()
	free := slices.Clone(s.nodes)
	s.rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	for _, f := range faults {
		i := slices.IndexFunc(free, func(n *node) bool { return f.suits(s, n) })
		if i < 0 {
			continue
		}
		s.notef("%s: %s, for %v", free[i].name, f.name, lasts)
		s.count("fault: "+f.name, 1)
		heals = append(heals, f.inject(s, free[i], lasts))
		free = slices.Delete(free, i, i+1)
	}
	// S3 is well again before any node starts, since one that cannot list refuses to.
	troubled := min(lasts, 6*time.Second)
	heal := s.troubleS3(t)
	s.dwell(troubled)
	heal()
	s.dwell(lasts - troubled)
	for _, heal := range slices.Backward(heals) {
		heal()
	}
	s.dwell(min(lasts, time.Second))
}

func (n *node) takeDown(end func()) (heal func()) {
	endExcuse := n.excuses.grant()
	n.pid.Store(0)
	n.notePeak()
	end()
	return func() {
		n.start()
		endExcuse()
	}
}

// fillDisk takes all free space, and then whatever the cache gives up.
func (s *soak) fillDisk(n *node, _ time.Duration) (heal func()) {
	ballast, err := os.Create(filepath.Join(n.disk, "ballast"))
	harness.Check(s, err)
	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		for zeros := make([]byte, harness.MiB); ; {
			if _, err := ballast.Write(zeros); err == nil {
				continue
			} else if !errors.Is(err, unix.ENOSPC) {
				stopped <- err
				return
			}
			select {
			case <-stop:
				stopped <- nil
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(stop)
		harness.Check(s, errors.Join(<-stopped, ballast.Close(), os.Remove(ballast.Name())))
	}
}

// damage spoils about half of the files in some folders of a node's cache.
func (s *soak) damage(n *node, folders ...string) {
	r := rand.New(rand.NewPCG(s.rand.Uint64(), 0)) // the number of files must not shift the schedule
	for _, folder := range folders {
		paths, err := filepath.Glob(filepath.Join(n.CacheDir, "pcfs-cache", folder, "*"))
		harness.Check(s, err)
		for _, path := range paths {
			if r.IntN(2) == 0 && spoil(path, r) == nil { // the cache may have just evicted it
				s.count("cache files damaged", 1)
			}
		}
	}
}

func spoil(path string, r *rand.Rand) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// Most of an index file is empty, so favour the start.
	off := r.Int64N(1 + info.Size()>>r.IntN(10))
	switch r.IntN(4) {
	case 0:
		return os.Remove(path)
	case 1:
		return f.Truncate(off)
	}
	b := []byte{0}
	if _, err := f.ReadAt(b, off); err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{^b[0]}, off)
	return err
}
