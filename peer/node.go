// Package peer lets nodes read from each other's caches.
//
// Members find each other by gossip, and ask each other who holds a tablet. A
// miss then goes to the tablet's candidates over gRPC, in a race with S3. No
// fault of a peer fails a read: S3 has every block.
package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"pcfs/blockcache"
	"pcfs/internal/control"
	"pcfs/internal/metrics"
	"pcfs/internal/settings"
	"pcfs/s3src"
)

const (
	// DefaultGroup is the group of a node that names none.
	DefaultGroup = "default"

	// joinPatience is how long start-up waits for a seed, so that the first reads have peers.
	joinPatience = time.Second
	drainTimeout = time.Second
)

// A Cache is this node's own, as blockcache.Cache.
type Cache interface {
	Serve(ctx context.Context, v s3src.Version, blocks []int64, fill bool, send func(*blockcache.Block) error) error
	Holds(tablet int64) bool
	Hot(tablet int64) []blockcache.Selection
	S3Rate() int64
}

// Config describes a node. With neither Listen nor Join, it opens no port and has no peers.
type Config struct {
	Listen      string   // HOST[:PORT]; default: DefaultPort of every interface
	Advertise   string   // HOST[:PORT] at which others reach Listen
	Join        []string // HOST[:PORT] of other nodes
	SecretFile  string
	Group, Zone string

	Bucket string
	Prefix string // empty, or ending in a slash

	Cache    Cache
	Settings *settings.Registry[settings.Mount]
	Metrics  *metrics.Registry
	Log      *slog.Logger
}

// A Node is one member of a cluster. It is a blockcache.Peers.
type Node struct {
	cfg      Config
	cache    Cache
	settings *settings.Registry[settings.Mount]
	log      *slog.Logger
	count    counters

	self     member // its Addr is empty without a port
	keys     atomic.Pointer[keys]
	gossip   *gossip
	rejoiner *rejoiner

	// The asking side.
	remotes   remotes
	table     *table
	discovery discovery
	races     atomic.Int64
	fillHeard atomic.Pointer[time.Time] // the last message from anyone of the fill group
	s3Legs    chan struct{}
	buffers   *semaphore.Weighted

	// The serving side.
	server   *grpc.Server
	watchers watchers
	queue    *queue
	fills    fills

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start opens the peer and gossip ports, and joins the cluster. A seed that
// does not answer is no error: it is tried for as long as the node runs.
func Start(cfg Config) (*Node, error) {
	n, err := newNode(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Listen == "" && len(cfg.Join) == 0 {
		if cfg.SecretFile != "" || cfg.Advertise != "" {
			return nil, errors.New("--secret-file and --advertise need --peer-listen or --join")
		}
		return n, nil
	}
	if cfg.SecretFile == "" {
		return nil, errors.New("peers need --secret-file; make one with 'pcfs secret FILE', and copy it to every node")
	}
	k, err := loadKeys(cfg.SecretFile)
	if err != nil {
		return nil, fmt.Errorf("--secret-file: %w", err)
	}
	if err := n.connect(k); err != nil {
		return nil, err
	}
	n.workers.Go(func() { n.watchSecret(n.ctx) })
	go n.rejoiner.run(n.ctx) // not waited for, since a knock cannot be interrupted
	select {
	case <-n.rejoiner.tried:
	case <-time.After(joinPatience):
	}
	return n, nil
}

func newNode(cfg Config) (n *Node, err error) {
	s := cfg.Settings.Get()
	n = &Node{
		cfg: cfg, cache: cfg.Cache, settings: cfg.Settings, log: cfg.Log,
		self: member{
			identity: identity{Group: cmp.Or(cfg.Group, DefaultGroup), Zone: cfg.Zone},
			Protocol: protocol, Bucket: hash(cfg.Bucket), Prefix: hash(cfg.Prefix), PrefixLen: len(cfg.Prefix), Boot: rand.Uint64(),
		},
		remotes:   remotes{byAddr: map[string]*remote{}},
		table:     newTable(cfg.Settings),
		discovery: discovery{wake: make(chan struct{}, 1), inquiries: map[*inquiry]bool{}},
		s3Legs:    make(chan struct{}, s.MaxS3Legs),
		buffers:   semaphore.NewWeighted(receiveBudget),
		watchers:  watchers{byAddr: map[string]*watcher{}},
		queue:     newQueue(s),
		fills:     fills{running: map[stripe]int{}},
	}
	if err := n.self.validate(); err != nil {
		return nil, err
	}
	if n.rejoiner, err = newRejoiner(cfg.Join, cfg.Log); err != nil {
		return nil, fmt.Errorf("--join: %w", err)
	}
	n.rejoiner.resolve, n.rejoiner.isMember = net.DefaultResolver.LookupHost, n.isMember
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.register(cfg.Metrics)
	return n, nil
}

func (n *Node) connect(k *keys) error {
	logger := slog.NewLogLogger(n.log.Handler(), slog.LevelDebug)
	p, err := openPorts(n.cfg.Listen, logger)
	if err != nil {
		return fmt.Errorf("--peer-listen: %w", err)
	}
	addr, err := p.advertised(n.cfg.Advertise)
	if err != nil {
		p.close()
		return fmt.Errorf("--advertise: %w", err)
	}
	dialer := new(net.Dialer)
	n.run(addr, k, p.rpc, func(ctx context.Context, addr string) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", addr) })
	if n.gossip, err = startGossip(n, p.gossip, logger); err != nil {
		p.close()
		return errors.Join(err, n.Close())
	}
	n.rejoiner.join = n.gossip.join
	return nil
}

// run starts all but membership.
func (n *Node) run(addr string, k *keys, l net.Listener, dial dialFunc) {
	n.self.Addr = addr
	n.keys.Store(k)
	n.remotes.build = func(addr string, m *member) *remote {
		r := &remote{addr: addr, member: m, health: newHealth(n.settings, n.log.With("peer", addr))}
		r.dial = func(addr string) (*grpc.ClientConn, error) { return newClient(addr, n.keys.Load, dial) }
		r.ctx, r.drop = context.WithCancel(n.ctx)
		context.AfterFunc(r.ctx, r.disconnect)
		return r
	}
	n.server = newServer(n.keys.Load, map[string]func(grpc.ServerStream) error{
		fetchMethod: n.serveFetch, watchMethod: n.serveWatch, hotMethod: n.serveHot,
	})
	n.workers.Go(func() {
		if err := serve(n.server, l); err != nil && n.ctx.Err() == nil {
			n.log.Error("the peer port has failed; this node serves no peer", "err", err)
		}
	})
	n.workers.Go(func() { n.dispatchRounds(n.ctx) })
	n.workers.Go(n.maintain)
}

// maintain expires candidates, and follows the settings that streams depend on.
func (n *Node) maintain() {
	cleaned, old := time.Now(), n.settings.Get()
	for {
		changed := n.settings.Changed()
		s := n.settings.Get()
		if s.Scope != old.Scope || s.PeerRead != old.PeerRead {
			n.watchers.dismissAll()
			n.discovery.restartInquiries()
		}
		old = s
		select {
		case <-changed:
		case <-time.After(time.Until(cleaned.Add(s.CleanupInterval))):
			cleaned = time.Now()
			inUse := n.table.expire()
			n.remotes.dropIf(func(r *remote) bool { return r.member == nil && !inUse[r.addr] })
		case <-n.ctx.Done():
			return
		}
	}
}

// Close tells the members that this node is leaving, and gives the requests
// that it is serving a moment to end.
func (n *Node) Close() (err error) {
	n.stop()
	if n.gossip != nil {
		err = n.gossip.leave()
	}
	if n.server != nil {
		cutOff := time.AfterFunc(drainTimeout, n.server.Stop)
		n.server.GracefulStop()
		cutOff.Stop()
	}
	n.workers.Wait()
	return err
}

// Addr returns the IP:PORT at which others reach this node, or "" if it has no port.
func (n *Node) Addr() string { return n.self.Addr }

func (n *Node) asksPeers(s *settings.Mount) bool { return s.PeerRead && n.self.Addr != "" }

// Members lists the cluster by address, this node included.
func (n *Node) Members() []control.Member {
	if n.self.Addr == "" {
		return nil
	}
	describe := func(m *member, state string) control.Member {
		host, port := splitAddr(m.Addr)
		return control.Member{Name: m.Addr, Host: host, Port: port, Group: m.Group, Zone: m.Zone, Self: m == &n.self, Breaker: state}
	}
	members := []control.Member{describe(&n.self, "closed")}
	for _, r := range n.remotes.all() {
		if r.member != nil && n.self.compatible(r.member) {
			members = append(members, describe(r.member, r.state()))
		} else if r.member != nil {
			members = append(members, describe(r.member, "incompatible"))
		}
	}
	slices.SortFunc(members, func(a, b control.Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}

func (n *Node) isMember(addr string) bool {
	r := n.remotes.find(addr)
	return addr == n.self.Addr || r != nil && r.member != nil
}

// mayAsk reports whether a member can be understood, and is within this node's scope.
func (n *Node) mayAsk(s *settings.Mount, m *member) bool {
	return n.self.compatible(m) && n.self.inScope(s.Scope, m.identity)
}

func (n *Node) memberUp(m *member) {
	if old := n.remotes.find(m.Addr); old != nil && old.member != nil {
		if *old.member == *m {
			return
		}
		n.table.dropNode(m.Addr) // it has restarted, and will say what it holds now
	}
	r := n.remotes.put(m)
	if !n.self.compatible(m) {
		n.log.Warn("passing over a member of another bucket or protocol version", "peer", m.Addr, "protocol", m.Protocol)
		return
	}
	n.log.Info("member joined", "peer", m.Addr, "group", m.Group, "zone", m.Zone)
	go n.follow(r)
}

func (n *Node) memberDown(addr string) {
	n.remotes.dropIf(func(r *remote) bool { return r.addr == addr })
	n.table.dropNode(addr)
	n.rejoiner.seek(addr)
	n.log.Info("member left", "peer", addr)
}
