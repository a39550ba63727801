package node

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"pcfs/internal/control"
	"pcfs/internal/door"
)

// The limits of the control socket.
const (
	maxControlConns    = 1024
	controlConnsPerSec = 10_000
	maxControlBody     = 64 << 20
)

// A socket is the control socket. Its address and token outlast a restart, so
// that a sidecar does too.
//
// Root and the mount's own user may do anything. Others are admitted only under
// --allow-other, and only with the token, which they can read from the mount
// only if the directories above it let them in.
type socket struct {
	path, token string
	allowOther  bool
	listener    net.Listener
	server      *http.Server
}

// DefaultSocketDir is a place that the mount's other users can reach, which
// XDG_RUNTIME_DIR is not.
func DefaultSocketDir() string {
	if os.Geteuid() == 0 {
		return "/run/pcfs"
	}
	return fmt.Sprintf("/tmp/pcfs-%d", os.Geteuid())
}

// listen needs the cache directory's lock, which makes the address ours.
func listen(cfg Config) (*socket, error) {
	id := sha256.Sum256([]byte(cfg.Dir + "\x00" + cfg.CacheDir))
	base := filepath.Join(cfg.SocketDir, fmt.Sprintf("%x", id[:8]))
	s := &socket{path: base + ".sock", allowOther: cfg.AllowOther}
	if err := s.open(cfg.SocketDir, base+".token"); err != nil {
		return nil, fmt.Errorf("the control socket: %w; choose another --socket-dir", err)
	}
	s.server = &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    8 << 10,
		ErrorLog:          slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, c.RemoteAddr())
		},
	}
	return s, nil
}

func (s *socket) open(dir, tokenFile string) error {
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return fmt.Errorf("%s is a link, or others can write to it", dir)
	}
	mode := os.FileMode(0o600)
	if s.allowOther {
		mode = 0o666
		if err := os.Chmod(dir, info.Mode()|0o011); err != nil { // whatever the umask was
			return err
		}
	}
	token, _ := os.ReadFile(tokenFile) // one that cannot be read is replaced
	if s.token = string(token); len(s.token) != len(rand.Text()) {
		s.token = rand.Text()
		if err := os.WriteFile(tokenFile, []byte(s.token), 0o600); err != nil {
			return err
		}
	}
	if err := os.Remove(s.path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	ln, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.path, Net: "unix"})
	if err != nil {
		return err
	}
	s.listener = door.New(maxControlConns, controlConnsPerSec).Guard(callerListener{ln, s.allowOther})
	return os.Chmod(s.path, mode)
}

// serve lets the running requests take so much memory together.
func (s *socket) serve(api http.Handler, memory int64) {
	budget := semaphore.NewWeighted(memory)
	s.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !byOwner(r.Context()) && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(s.token)) != 1 {
			http.Error(w, "this user cannot reach the mount", http.StatusForbidden)
			return
		}
		if r.ContentLength < 0 || r.ContentLength > maxControlBody { // before any of it is held
			http.Error(w, fmt.Sprintf("a request must declare a length of at most %d MiB", maxControlBody>>20), http.StatusRequestEntityTooLarge)
			return
		}
		body, charged := &chargedBody{ReadCloser: r.Body, budget: budget}, *r
		defer body.refund()
		charged.Body = body
		api.ServeHTTP(w, &charged)
	})
	go func() { _ = s.server.Serve(s.listener) }() // it ends with close
}

func (s *socket) close() error {
	err := s.server.Close()
	_ = s.listener.Close() // the server has, if it ever served
	return err
}

type callerKey struct{}

// A caller stands as a connection's remote address.
type caller struct {
	net.Addr
	owner bool
}

func byOwner(ctx context.Context) bool { return ctx.Value(callerKey{}).(caller).owner }

type callerConn struct {
	net.Conn
	caller caller
}

func (c callerConn) RemoteAddr() net.Addr { return c.caller }

type callerListener struct {
	*net.UnixListener
	allowOther bool
}

func (l callerListener) Accept() (net.Conn, error) {
	for {
		c, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		cred, err := control.PeerOf(c)
		if owner := err == nil && (cred.Uid == 0 || int(cred.Uid) == os.Geteuid()); owner || l.allowOther {
			return callerConn{c, caller{l.Addr(), owner}}, nil
		}
		_ = c.Close() // nothing was written
	}
}
