//go:build cgo

package integration

import (
	"bufio"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"pcfs/integration/harness"
)

// A flood sends one process what is past its limits, from many clients at once.
//
// The cap is on the peak of resident memory. An rlimit counts the address space
// that Go, DuckDB and the race detector only reserve, and a cgroup needs root.
type flood struct {
	*testing.T
	process *harness.Process
	capMiB  int64
	clients int
}

func newFlood(t *testing.T, p *harness.Process, capMiB int64) flood {
	if harness.Racing() {
		capMiB *= 4 // the detector shadows each byte, and never gives that memory back
	}
	return flood{t, p, capMiB, 32}
}

// costly is for requests that the race detector makes slow to refuse.
func (f flood) costly() flood {
	if harness.Racing() {
		f.clients = 4
	}
	return f
}

// refuses runs many of a client at once. A client returns nil if it was refused.
func (f flood) refuses(what string, client func() error) {
	f.Helper()
	began := time.Now()
	var g errgroup.Group
	for range f.clients {
		g.Go(client)
	}
	if err := g.Wait(); err != nil {
		f.Errorf("%s: %v", what, err)
	}
	f.wantUnderCap(what, began)
}

func (f flood) wantUnderCap(what string, began time.Time) {
	f.Helper()
	peak := f.process.PeakMemory() / harness.MiB
	if f.Logf("%s: %v, peak %d MiB", what, time.Since(began).Round(time.Millisecond), peak); peak > f.capMiB {
		f.Fatalf("that is over the cap of %d MiB", f.capMiB)
	}
}

// crowd opens more silent connections than a port holds, and expects it to
// close the excess. A port that only timed them out would close the oldest first.
func (f flood) crowd(what string, to endpoint, limit int) {
	f.Helper()
	const excess = 16
	began, resting := time.Now(), f.descriptors()
	conns, closed := make([]net.Conn, limit+excess), make(chan int, limit+excess)
	for i := range conns {
		c, err := to.dial()
		harness.Check(f, err)
		conns[i] = c
		go func() {
			_, _ = io.Copy(io.Discard, c) // until it is closed or reset
			closed <- i
		}()
	}
	newest := 0
	for range excess {
		newest = max(newest, <-closed)
	}
	if newest < limit*3/4 {
		f.Errorf("%s: the first to be closed were among the first %d, with a limit of %d", what, newest+1, limit)
	}
	for _, c := range conns {
		c.Close()
	}
	harness.Eventually(f, what+" to be let go", func() bool { return f.descriptors() <= resting+4 })
	f.wantUnderCap(what, began)
}

func (f flood) descriptors() int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", f.process.PID()))
	harness.Check(f, err)
	return len(open)
}

type endpoint struct{ network, addr string }

func (e endpoint) dial() (net.Conn, error) {
	c, err := net.Dial(e.network, e.addr)
	if err != nil {
		return nil, err
	}
	return c, c.SetDeadline(time.Now().Add(harness.Patience))
}

// endless sends head and then piece after piece, and expects to be cut off.
func (e endpoint) endless(head, piece string) func() error {
	pieces := []byte(strings.Repeat(piece, 1+256*harness.KiB/len(piece)))
	return func() error {
		c, err := e.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		return cutOff(c, []byte(head), pieces)
	}
}

func cutOff(c net.Conn, head, piece []byte) error {
	_, err := c.Write(head)
	for sent := 0; err == nil; sent += len(piece) {
		if sent > 128*harness.MiB {
			return errors.New("it took 128 MiB")
		}
		_, err = c.Write(piece)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("it neither read nor refused")
	}
	return nil
}

func postHead(path, header string) string {
	return "POST " + path + " HTTP/1.1\r\nHost: localhost\r\n" + header
}

// post expects a status of 400, and a reply that holds one of the reasons.
func (e endpoint) post(path, body string, reasons ...string) func() error {
	request := []byte(postHead(path, fmt.Sprintf("Content-Length: %d\r\n\r\n", len(body))) + body)
	return func() error {
		c, err := e.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		go c.Write(request) //nolint:errcheck // a refusal may come before its end
		resp, err := http.ReadResponse(bufio.NewReader(c), nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		reply, _ := io.ReadAll(resp.Body)
		if resp.StatusCode != http.StatusBadRequest {
			return fmt.Errorf("%s: %.200s", resp.Status, reply)
		}
		return gives(errors.New(string(reply)), reasons...)
	}
}

func gives(refusal error, reasons ...string) error {
	if refusal == nil || !slices.ContainsFunc(reasons, func(r string) bool { return strings.Contains(refusal.Error(), r) }) {
		return fmt.Errorf("got %.200v, want one of %q", refusal, reasons)
	}
	return nil
}

// http floods an endpoint that reads JSON.
func (f flood) http(name string, to endpoint, path string) {
	f.Helper()
	f.refuses(name+", an endless header", to.endless(postHead(path, "Padding: "), "x"))
	f.refuses(name+", a body of 1 GiB", to.endless(postHead(path, "Content-Length: 1073741824\r\n\r\n"), " "))
	f.refuses(name+", an endless body", to.endless(postHead(path, "Transfer-Encoding: chunked\r\n\r\n"), "4000\r\n"+strings.Repeat(" ", 0x4000)+"\r\n"))
	f.refuses(name+", deep JSON", to.post(path, strings.Repeat("[", 60_000), "max depth"))
}

// asMember connects to a peer port with the key that the cluster's secret yields.
func asMember(t *testing.T, addr, secretFile string) *grpc.ClientConn {
	text, err := os.ReadFile(secretFile)
	harness.Check(t, err)
	words := strings.Fields(string(text))
	seed, err := hkdf.Key(sha256.New, []byte(words[len(words)-1]), nil, "pcfs 1: TLS seed, gossip key", ed25519.SeedSize)
	harness.Check(t, err)
	key := ed25519.NewKeyFromSeed(seed)
	cert, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	harness.Check(t, err)
	cc, err := grpc.NewClient("passthrough:///"+addr, grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(bareCodec{})),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}, InsecureSkipVerify: true, // its certificate has no name
		})))
	harness.Check(t, err)
	t.Cleanup(func() { cc.Close() })
	return cc
}

func TestMountRefusesFloodsUnderItsMemoryLimit(t *testing.T) {
	t.Parallel()
	const limitMiB = 192
	bucket, cluster, data := harness.NewBucket(t), harness.NewCluster(t), harness.Bytes(1, 3*harness.MiB)
	bucket.Put("t/a.bin", data)
	node := cluster.Mount(bucket, fmt.Sprintf("--memory-limit=%dMiB", limitMiB))
	f := newFlood(t, node.Process, limitMiB)
	port := netip.MustParseAddrPort(node.PeerAddr)
	web, control := endpoint{"tcp", node.HTTPAddr}, endpoint{"unix", node.Control.Socket}
	peer, gossip := endpoint{"tcp", node.PeerAddr}, endpoint{"tcp", netip.AddrPortFrom(port.Addr(), port.Port()+1).String()}

	f.crowd("HTTP connections", web, 1024)
	f.crowd("peer handshakes", peer, 128)
	f.crowd("gossip connections", gossip, 32)
	f.http("HTTP", web, "/api/peer_cache?op=set&tablet_id=1")

	member := asMember(t, node.PeerAddr, cluster.Secret)
	fetch := func(message string, want codes.Code, reason string) func() error {
		body := []byte(message)
		return func() error {
			err := member.Invoke(t.Context(), "/pcfs.peer.v2/Fetch", body, []byte{})
			if status.Code(err) != want {
				return fmt.Errorf("got %v, want %v", status.Convert(err), want)
			}
			return gives(err, reason)
		}
	}
	f.refuses("peer, a long message", fetch(strings.Repeat(" ", 32*harness.MiB), codes.ResourceExhausted, "larger than max"))
	f.refuses("peer, deep JSON", fetch(strings.Repeat("[", 250_000), codes.Internal, "max depth"))
	// A TLS record that begins a hello of 16 MiB, and a gossip message of 19 MiB.
	f.refuses("peer, a long hello", peer.endless("\x16\x03\x01\x40\x00\x01\xff\xff\xff", "\x00"))
	f.refuses("gossip, a long message", gossip.endless("\xf4\x04pcfs\x0a\x01\x30\x00\x00", "\x00"))

	f.crowd("control connections", control, 1024)
	f.http("control", control, "/v1/list")
	f.refuses("control, a wide lease", control.post("/v1/lease", `{"files":[`+strings.Repeat("{},", 1<<20)+"{}]}", "--memory-limit"))

	harness.HTTPGet(t, "http://"+node.HTTPAddr+"/healthz")
	node.Expect("t/a.bin", data)
	node.Settle()
	joiner := cluster.Mount(bucket, peerPatient...)
	peerAwaitCandidate(t, joiner, "t/a.bin", node)
	joiner.Expect("t/a.bin", data)
	if got := joiner.Status().Bytes; got.Peer == 0 {
		t.Errorf("a new member read nothing from the flooded one: %+v", got)
	}
	f.wantUnderCap("serving afterwards", time.Now())
}

func TestSidecarRefusesFloodsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	sidecar := harness.Serve(t, t.TempDir())
	f := newFlood(t, sidecar.Process, 256)
	web, mysql := endpoint{"tcp", sidecar.HTTPAddr}, endpoint{"tcp", sidecar.MySQLAddr}
	deep, long := "SELECT "+strings.Repeat("(", 250_000), "SELECT "+strings.Repeat(",", 600_000)

	db := sidecar.DB()
	db.SetMaxOpenConns(0)
	statement := func(text string, reasons ...string) func() error {
		return func() error { return gives(db.QueryRow(text).Scan(new(sql.NullString)), reasons...) }
	}
	f.crowd("MySQL connections", mysql, 1024)
	f.crowd("HTTP connections", web, 1024)
	f.refuses("MySQL, deep SQL", statement(deep, "levels deep"))
	f.refuses("HTTP, deep SQL", web.post("/api/query", `{"sql": "`+deep+`"}`, "levels deep"))
	f.refuses("MySQL, an endless login", mysql.endless("\xff\xff\xff\x01", "x"))
	f.costly().refuses("MySQL, too many tokens", statement(long, "tokens"))
	f.costly().refuses("HTTP, too many tokens", web.post("/api/query", `{"sql": "`+long+`"}`, "tokens"))
	f.costly().refuses("HTTP, too many parameters", web.post("/api/query", `{"sql": "SELECT ?", "params": [0`+strings.Repeat(",0", 600_000)+`]}`, "parameters"))

	// These are read up to their limits: 16 packets of 16 MiB, and 128 MiB of
	// bodies. Garbage doubles that.
	f = newFlood(t, sidecar.Process, 256+2*(16*16+128)).costly()
	f.refuses("MySQL, a long packet", statement("SELECT 1"+strings.Repeat(" ", 20*harness.MiB), "" /* the refusal may be lost with the unread rest */))
	f.http("HTTP", web, "/api/query")

	var sum int
	harness.Check(t, db.QueryRow("SELECT sum(range) FROM range(10)").Scan(&sum))
	if sum != 45 {
		t.Errorf("afterwards the sum is %d", sum)
	}
	harness.HTTPGet(t, "http://"+sidecar.HTTPAddr+"/healthz")
}
