package soak

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"pcfs/integration/harness"
	"pcfs/internal/s3model"
)

const (
	metadataTTL = time.Second
	memoryLimit = 256 * harness.MiB
)

// A node is a mount with its own host and its own disk.
type node struct {
	*harness.Node
	name        string
	passthrough bool
	hub         hub
	host        *namespace
	s3          *http.Server // on the host's loopback, so a cut link leaves it S3
	disk        string

	gate    sync.RWMutex // whoever has a file of it open shares this
	excuses excuses
	pid     atomic.Int64
	peak    int64 // the most memory that any of its runs has had resident
}

// steady is the node that is never restarted, so that a leak in it adds up.
func (s *soak) steady() *node { return s.nodes[2] }

func (s *soak) startNodes() {
	s.bucket.S3.SetShape(s3model.Typical())
	hub, secret := newHub(s), harness.NewCluster(s).Secret
	for i, flags := range [][]string{
		{},
		{"--no-passthrough", "--group=fillers"},
		{"--group=readers", "--set=peer_cache_fill_compute_group_id=fillers"},
	} {
		n := &node{name: fmt.Sprintf("node-%c", 'a'+i), passthrough: i != 1, hub: hub, disk: s.TempDir()}
		n.host = hub.addHost(n.name, fmt.Sprintf("10.0.0.%d", i+1))
		harness.Check(s, unix.Mount("soak", n.disk, "tmpfs", 0, "size=128m"))
		s.Cleanup(func() { harness.Check(s, unix.Unmount(n.disk, unix.MNT_DETACH)) })

		var l net.Listener
		harness.Check(s, n.host.do(func() (err error) {
			l, err = net.Listen("tcp", "127.0.0.1:9000")
			return err
		}))
		n.s3 = &http.Server{Handler: s.bucket.S3}
		go n.s3.Serve(l) //nolint:errcheck // it ends at Close
		s.Cleanup(func() { n.s3.Close() })

		// The cache holds about half of the objects, so it is always evicting.
		n.Node = harness.NewNode(s, s.bucket, append(flags, "--cache-size=32MiB", fmt.Sprint("--memory-limit=", memoryLimit),
			"--metadata-ttl="+metadataTTL.String(), "--drain-timeout=2s", "--socket-dir="+s.TempDir(), "--secret-file="+secret,
			fmt.Sprintf("--peer-listen=10.0.0.%d:8060", i+1), "--join=10.0.0.1,10.0.0.2,10.0.0.3")...)
		n.Endpoint, n.CacheDir, n.Prepare = "http://"+l.Addr().String(), filepath.Join(n.disk, "cache"), n.host.enter
		n.start()
		s.nodes = append(s.nodes, n)
	}
}

func (n *node) start() { n.pid.Store(int64(n.Start().PID())) }

func (n *node) notePeak() { n.peak = max(n.peak, n.PeakMemory()) }

func (s *soak) dumpServers() {
	s.tables.sidecar.Signal(syscall.SIGQUIT)
	for _, n := range s.nodes {
		if pid := n.pid.Load(); pid != 0 {
			_ = syscall.Kill(int(pid), syscall.SIGQUIT) // it may have crashed
		}
	}
}

// excuses are the times in which a node may fail a read: while it is down, and
// while S3 is away. No other fault may show.
type excuses struct{ begun, ended atomic.Int64 }

// grant excuses errors until end is called.
func (e *excuses) grant() (end func()) {
	e.begun.Add(1)
	return func() { e.ended.Add(1) }
}

// watch returns whether an excuse has held at any time since it was called.
func (e *excuses) watch() (excused func() bool) {
	ended := e.ended.Load()
	return func() bool { return e.begun.Load() > ended }
}
