// Package node assembles one mount from its parts, and serves its control
// socket and HTTP port.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"pcfs/blockcache"
	"pcfs/fs"
	"pcfs/fs/names"
	"pcfs/internal/activity"
	"pcfs/internal/httpd"
	"pcfs/internal/metrics"
	"pcfs/internal/prefetch"
	"pcfs/internal/settings"
	"pcfs/peer"
	"pcfs/s3src"
)

// MinMemory is the smallest memory limit that a mount accepts.
const MinMemory = 128 << 20

// Config describes a node.
type Config struct {
	Source    s3src.Config
	Dir       string // the mount point, as fs.Resolve gives it
	CacheDir  string
	SocketDir string

	CacheSize   int64
	MemoryLimit int64
	MetadataTTL time.Duration
	Passthrough bool
	AllowOther  bool
	UID, GID    uint32

	Peers    peer.Config // Start fills in what it shares with the other parts
	HTTP     httpd.Config
	Settings *settings.Registry[settings.Mount]
	Log      *slog.Logger
}

// A Node is a running mount.
type Node struct {
	cfg      Config
	started  time.Time
	metrics  *metrics.Registry
	bucket   *s3src.Client
	cache    *blockcache.Cache
	names    *names.Tree
	planner  *prefetch.Planner
	peers    *peer.Node
	http     *httpd.Server
	socket   *socket
	fs       *fs.FS
	leases   leases
	activity *activity.Recorder

	closers []func() error // in the order of starting
}

// Start returns once the mount serves.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, started: time.Now(), metrics: metrics.New()}
	if err := n.start(ctx); err != nil {
		_ = n.closeParts() // the first error is the one that explains
		return nil, err
	}
	return n, nil
}

func (cfg *Config) check() (err error) {
	if cfg.MemoryLimit < MinMemory {
		return fmt.Errorf("--memory-limit must be at least %dMiB", MinMemory>>20)
	}
	if cfg.MetadataTTL < 0 {
		return errors.New("--metadata-ttl cannot be negative; 0 asks S3 every time")
	}
	if err := fs.Prepare(cfg.Dir); err != nil {
		return err
	}
	for _, dir := range []*string{&cfg.CacheDir, &cfg.SocketDir} {
		if *dir, err = filepath.Abs(*dir); err != nil {
			return err
		}
		if fs.Within(cfg.Dir, *dir) {
			return fmt.Errorf("%s lies inside the mount point, which would hide it; choose another --cache-dir or --socket-dir", *dir)
		}
	}
	return nil
}

// share returns a percentage of the memory limit that is left once the program
// itself has its part. The shares leave room for FUSE's and gRPC's buffers, and
// for garbage between collections.
func (n *Node) share(percent int64) int64 { return (n.cfg.MemoryLimit - programMemory) * percent / 100 }

// programMemory is what the binary's own pages and thread stacks take.
const programMemory = 64 << 20

// HeapLimit returns the soft limit for Go's runtime that keeps the process within its memory limit.
func HeapLimit(memoryLimit int64) int64 { return (memoryLimit - programMemory) * 85 / 100 }

func (n *Node) start(ctx context.Context) (err error) {
	cfg := n.cfg
	if n.bucket, err = s3src.Connect(ctx, cfg.Source); err != nil {
		return err
	}
	n.activity = activity.New(n.bucket.Prefix())
	n.names = names.New(names.Config{
		Bucket: n.bucket, TTL: cfg.MetadataTTL, Memory: n.share(14),
		Replaced: func(v s3src.Version) { n.cache.Supersede(v) },
		Visited:  func(tablets ...int64) { n.peers.Discover(tablets...) },
	})
	n.metrics.Gauge("pcfs_skipped_keys", "Keys in the listed directories that cannot be paths, or that a directory hides.", n.names.Skipped)
	n.metrics.Gauge("pcfs_metadata_bytes", "Memory held by listings.", n.names.Weight)

	n.cache, err = blockcache.Open(blockcache.Config{
		Dir: cfg.CacheDir, Size: cfg.CacheSize, Bucket: n.bucket, BlockMemory: n.share(30), IndexMemory: n.share(26),
		Observe: n.observe, Metrics: n.metrics, Log: cfg.Log,
	})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.cache.Close, func() error { n.names.Close(); return nil })
	n.planner = prefetch.New(n.cache, n.names, n.share(2))

	if n.http, err = httpd.Listen(cfg.HTTP, n.metrics, cfg.Settings, cfg.Log); err != nil {
		return err
	}
	n.closers = append(n.closers, n.http.Close)
	n.http.SetHealth(func() error { return errors.New("starting") })
	if err := n.startPeers(); err != nil {
		return err
	}
	if n.socket, err = listen(cfg); err != nil {
		return err
	}
	n.closers = append(n.closers, n.socket.close)

	n.fs, err = fs.Mount(fs.Config{
		Dir: cfg.Dir, Source: n.bucket.URL(), Names: n.names, Cache: n.cache, Prefetch: n.planner,
		UID: cfg.UID, GID: cfg.GID, AllowOther: cfg.AllowOther, Passthrough: cfg.Passthrough, CacheDir: cfg.CacheDir,
		Memory: n.share(7), ControlSocket: n.socket.path, ControlToken: n.socket.token, Opened: n.opened,
		Metrics: n.metrics, Log: cfg.Log,
	})
	if err != nil {
		return err
	}
	n.startStatusPage()
	n.socket.serve(n.controlAPI(), n.share(40))
	n.http.SetHealth(func() error { return nil })
	return nil
}

func (n *Node) observe(e blockcache.Event) {
	if e.Kind == blockcache.Changed {
		n.names.Doubt(e.Version)
	}
	n.leases.observe(e)
	n.activity.Observe(e)
}

func (n *Node) opened(v s3src.Version) {
	n.leases.opened(v)
	n.activity.Opened(v)
}

// Describe returns what start-up prints: the mount, and every port that it opened.
func (n *Node) Describe() []string {
	lines := []string{
		fmt.Sprintf("mounted %s on %s (pid %d)", n.bucket.URL(), n.cfg.Dir, os.Getpid()),
		"cache: " + n.cfg.CacheDir,
		"http: " + n.http.Addr(),
	}
	if addr := n.http.MetricsAddr(); addr != "" {
		lines = append(lines, "metrics: "+addr)
	}
	return append(lines, n.peerPorts()...)
}

// Ended is closed when the file system has been unmounted from outside.
func (n *Node) Ended() <-chan struct{} { return n.fs.Ended() }

// Close frees the mount point at once, serves the files that are open until
// they are closed or ctx ends, and then stops everything.
func (n *Node) Close(ctx context.Context) error {
	n.http.SetHealth(func() error { return errors.New("stopping") })
	left, err := n.fs.Close(ctx)
	if left > 0 {
		n.cfg.Log.Warn("stopping with files still open; raise --drain-timeout to wait longer", "files", left)
	}
	return errors.Join(err, n.closeParts())
}

func (n *Node) closeParts() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
