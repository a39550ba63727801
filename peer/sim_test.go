package peer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"pcfs/blockcache"
	"pcfs/internal/metrics"
	"pcfs/internal/settings"
	"pcfs/s3src"
)

// A sim is a cluster on a fake clock. Its nodes speak real gRPC and TLS over
// pipes, so a call takes no time but what a test adds. Gossip, the block cache
// and S3 are stand-ins.
type sim struct {
	t     *testing.T
	keys  *keys
	nodes []*simNode

	mu        sync.Mutex
	listeners map[string]*bufconn.Listener
}

const (
	ms        = time.Millisecond
	s3Latency = 30 * ms
)

func simulate(t *testing.T, test func(t *testing.T, s *sim)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		k, err := deriveKeys([]string{newSecret()})
		check(t, err)
		test(t, &sim{t: t, keys: k, listeners: map[string]*bufconn.Listener{}})
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// settle lets discovery and announcements end.
func settle() {
	time.Sleep(4 * batchPause)
	synctest.Wait()
}

type simNode struct {
	*Node
	*simCache
	t       testing.TB
	metrics *metrics.Registry
	logged  *logBuffer
}

// newSimNode takes options of the form name=value: group, zone, bucket, prefix or a setting.
func newSimNode(t testing.TB, options ...string) (*simNode, Config) {
	t.Helper()
	n := &simNode{t: t, simCache: &simCache{held: map[s3src.Version]map[int64]bool{}}, metrics: metrics.New(), logged: new(logBuffer)}
	cfg := Config{Bucket: "bucket", Cache: n.simCache, Settings: settings.NewMount(), Metrics: n.metrics, Log: slog.New(slog.NewTextHandler(n.logged, nil))}
	var set []string
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		if field := map[string]*string{"group": &cfg.Group, "zone": &cfg.Zone, "bucket": &cfg.Bucket, "prefix": &cfg.Prefix}[name]; field != nil {
			*field = value
		} else {
			set = append(set, option)
		}
	}
	_, err := cfg.Settings.Load(settings.Sources{Set: set})
	check(t, err)
	n.gained = func(tablet int64) { n.Gained(tablet) }
	return n, cfg
}

// add starts a node, and makes it and the others members.
func (s *sim) add(options ...string) *simNode {
	s.t.Helper()
	n := s.start(s.keys, options...)
	for _, other := range s.nodes {
		other.memberUp(new(n.self))
		n.memberUp(new(other.self))
	}
	s.nodes = append(s.nodes, n)
	settle()
	return n
}

func (s *sim) start(k *keys, options ...string) *simNode {
	s.t.Helper()
	n, cfg := newSimNode(s.t, options...)
	var err error
	n.Node, err = newNode(cfg)
	check(s.t, err)
	addr, l := s.listen()
	n.run(addr, k, l, s.dial)
	s.t.Cleanup(func() { check(s.t, n.Close()) })
	return n
}

func (s *sim) listen() (string, net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	addr := fmt.Sprintf("127.0.0.%d:8060", len(s.listeners)+1)
	s.listeners[addr] = bufconn.Listen(64 << 10)
	return addr, s.listeners[addr]
}

func (s *sim) dial(ctx context.Context, addr string) (net.Conn, error) {
	s.mu.Lock()
	l := s.listeners[addr]
	s.mu.Unlock()
	if l == nil {
		return nil, errors.New("connection refused")
	}
	return l.DialContext(ctx)
}

// mock starts a server that knows the secret and answers fetches as it likes.
func (s *sim) mock(fetch func(grpc.ServerStream) error) identity {
	addr, l := s.listen()
	server := newServer(func() *keys { return s.keys }, map[string]func(grpc.ServerStream) error{fetchMethod: fetch})
	go func() { _ = serve(server, l) }()
	s.t.Cleanup(server.Stop)
	return identity{Addr: addr, Group: DefaultGroup}
}

// pair returns a node, and one that holds files and is known to.
func (s *sim) pair(files []s3src.Version, options ...string) (asker, holder *simNode) {
	asker, holder = s.add(options...), s.add()
	holder.hold(files...)
	asker.find(files...)
	return asker, holder
}

func (n *simNode) find(files ...s3src.Version) {
	for _, v := range files {
		n.Discover(s3src.TabletID(v.Key))
	}
	settle()
}

// crash ends the node's connections with no word to the members.
func (n *simNode) crash() {
	n.stop()
	n.server.Stop()
	synctest.Wait()
}

func (n *simNode) set(name, value string) {
	n.t.Helper()
	_, err := n.settings.Set(name, value, false)
	check(n.t, err)
}

// expect checks metrics, once every goroutine is at rest.
func (n *simNode) expect(want map[string]int64) {
	n.t.Helper()
	synctest.Wait()
	for name, value := range want {
		equal(n.t, name, n.metric(name), value)
	}
}

func (n *simNode) metric(name string) int64 {
	n.t.Helper()
	for _, v := range n.metrics.Vars() {
		if v.Name == name {
			return v.Value
		}
	}
	n.t.Fatalf("no metric is named %s", name)
	return 0
}

// candidates returns the addresses that a miss on v would try.
func (n *simNode) candidates(v s3src.Version) string {
	var addrs []string
	for _, c := range n.table.lookup(s3src.TabletID(v.Key)).order {
		addrs = append(addrs, c.addr)
	}
	return strings.Join(addrs, " ")
}

func addrs(nodes ...*simNode) string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Addr())
	}
	return strings.Join(all, " ")
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) count(s string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.buf.String(), s)
}

func file(key string, size int64) s3src.Version {
	return s3src.Version{Bucket: "bucket", Key: key, ETag: "etag", Size: size}
}

// files returns small files, each in a tablet of its own.
func files(n int) (all []s3src.Version) {
	for i := range n {
		all = append(all, file(fmt.Sprintf("t%d/0.dat", i), 100))
	}
	return all
}

// content makes a block whose bytes depend on the version, the block and the offset.
func content(v s3src.Version, index int64) *blockcache.Block {
	b := blockcache.NewBlock(v, index)
	fillBlock(b.Data, mix(hash(v.Key+v.ETag)+uint64(index)))
	return b
}

//go:norace
func fillBlock(data []byte, seed uint64) {
	clear(data)
	var word [8]byte
	for off := 0; off < len(data); off += 512 {
		binary.LittleEndian.PutUint64(word[:], mix(seed+uint64(off)))
		copy(data[off:], word[:])
	}
}

// A simCache stands in for a node's block cache.
type simCache struct {
	gained    func(tablet int64)
	delay     atomic.Int64 // before each block that it serves
	fillDelay atomic.Int64 // on top of s3Latency
	broken    atomic.Bool
	filled    atomic.Int64 // blocks

	heldMu sync.Mutex
	held   map[s3src.Version]map[int64]bool
}

func (c *simCache) slow(d time.Duration) { c.delay.Store(int64(d)) }

func (c *simCache) hold(files ...s3src.Version) {
	for _, v := range files {
		c.holdBlocks(v, blockcache.Span(0, blockcache.BlockCount(v))...)
	}
}

func (c *simCache) holdBlocks(v s3src.Version, blocks ...int64) {
	c.heldMu.Lock()
	defer c.heldMu.Unlock()
	if c.held[v] == nil {
		c.held[v] = map[int64]bool{}
	}
	for _, i := range blocks {
		c.held[v][i] = true
	}
	c.gained(s3src.TabletID(v.Key))
}

func (c *simCache) has(v s3src.Version, index int64) bool {
	c.heldMu.Lock()
	defer c.heldMu.Unlock()
	return c.held[v][index]
}

func (c *simCache) Serve(ctx context.Context, v s3src.Version, blocks []int64, fill bool, send func(*blockcache.Block) error) error {
	if c.broken.Load() {
		return errors.New("broken")
	}
	if fill {
		if !sleep(ctx, s3Latency+time.Duration(c.fillDelay.Load())) {
			return ctx.Err()
		}
		c.filled.Add(int64(len(blocks)))
		c.holdBlocks(v, blocks...)
	}
	for _, i := range blocks {
		if !c.has(v, i) {
			continue
		}
		if !sleep(ctx, time.Duration(c.delay.Load())) {
			return ctx.Err()
		}
		if err := send(content(v, i)); err != nil {
			return err
		}
	}
	return nil
}

func (c *simCache) Holds(tablet int64) bool { return len(c.Hot(tablet)) > 0 }

func (c *simCache) Hot(tablet int64) (hot []blockcache.Selection) {
	c.heldMu.Lock()
	defer c.heldMu.Unlock()
	for v, blocks := range c.held {
		if s3src.TabletID(v.Key) == tablet {
			held := blockcache.Selection{Version: v}
			for i := range blocks {
				held.Blocks = append(held.Blocks, i)
			}
			slices.Sort(held.Blocks)
			hot = append(hot, held)
		}
	}
	return hot
}

func (*simCache) S3Rate() int64 { return 0 }

// A simFetch stands in for one miss. It checks every block that it is given.
type simFetch struct {
	t             testing.TB
	version       s3src.Version
	done, hurried chan struct{}
	began         time.Time
	s3Err         error
	s3Time        time.Duration

	mu      sync.Mutex
	pending []int64
	result
}

type result struct {
	took      time.Duration
	gets      int
	s3At      time.Duration // when the GET was sent
	s3Stopped bool
	fromPeers int
	from      string // who delivered the last block; "" is S3
	notes     []blockcache.EventKind
}

func (n *simNode) miss(v s3src.Version, blocks ...int64) *simFetch {
	if blocks == nil {
		blocks = blockcache.Span(0, blockcache.BlockCount(v))
	}
	return &simFetch{t: n.t, version: v, pending: blocks, s3Time: s3Latency, done: make(chan struct{}), hurried: make(chan struct{})}
}

// read misses on some blocks of v, or on all of them. It keeps none.
func (n *simNode) read(v s3src.Version, blocks ...int64) result {
	n.t.Helper()
	return n.finish(n.miss(v, blocks...))
}

func (n *simNode) finish(f *simFetch) result {
	n.t.Helper()
	f.began = time.Now()
	if err := n.fetch(n.t.Context(), f.version, f); err != nil || len(f.Pending()) > 0 {
		n.t.Errorf("read %s: %v, with blocks %v pending", f.version, err, f.Pending())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.result
}

// readAll reads files at the same time, starting a microsecond apart.
func (n *simNode) readAll(files []s3src.Version) []result {
	results := make([]result, len(files))
	var wg sync.WaitGroup
	for i, v := range files {
		wg.Go(func() { results[i] = n.read(v) })
		time.Sleep(time.Microsecond)
	}
	wg.Wait()
	return results
}

func (f *simFetch) Done() <-chan struct{}    { return f.done }
func (f *simFetch) Hurried() <-chan struct{} { return f.hurried }

func (f *simFetch) Pending() []int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.pending)
}

func (f *simFetch) Note(kind blockcache.EventKind, _ time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes = append(f.notes, kind)
}

func (f *simFetch) Deliver(b *blockcache.Block, from blockcache.Origin) bool {
	want := content(f.version, b.Index)
	defer want.Release()
	defer b.Release()
	if !bytes.Equal(b.Data, want.Data) {
		f.t.Errorf("block %d of %s from %q has the wrong bytes", b.Index, f.version, from.Peer)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	at := slices.Index(f.pending, b.Index)
	if at < 0 {
		return false
	}
	if f.from = from.Peer; f.from != "" {
		f.fromPeers++
	}
	if f.pending = slices.Delete(f.pending, at, at+1); len(f.pending) == 0 {
		f.took = time.Since(f.began)
		close(f.done)
	}
	return true
}

func (f *simFetch) Widen() {} // its objects have one block in each slot

func (f *simFetch) FromS3(ctx context.Context) error {
	blocks := f.Pending()
	if len(blocks) == 0 {
		return nil
	}
	at := time.Since(f.began)
	arrived := sleep(ctx, f.s3Time)
	f.mu.Lock()
	f.gets, f.s3At, f.s3Stopped = f.gets+1, at, !arrived
	f.mu.Unlock()
	if err := errors.Join(ctx.Err(), f.s3Err); err != nil {
		return err
	}
	for _, i := range blocks {
		f.Deliver(content(f.version, i), blockcache.Origin{})
	}
	return nil
}
