//go:build cgo

package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	mysqlclient "github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"pcfs/query/server/dialect"
	"pcfs/query/server/session"
)

func TestEndingAQuery(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *Config) { cfg.Engine.MaxConcurrent = 1 })
	c := connect(t, s)
	id, ended := c.background(s)

	// With the only turn taken, an operator can still connect and look.
	operator := connect(t, s)
	operator.expect("SELECT @@version_comment LIMIT 1", "pcfs ")
	if list := operator.rows("SHOW PROCESSLIST"); !strings.Contains(list, id+",root,") || !strings.Contains(list, endless) {
		t.Errorf("the process list is %q", list)
	}
	operator.rows("KILL QUERY " + id)
	refused(t, "after KILL QUERY", <-ended, 1317, "KILL")
	c.expect("SELECT count(*) FROM orders", "12")

	c.rows("SET max_execution_time = 20")
	c.fails(endless, session.CodeTimeout, "max_execution_time")
	c.rows("SET max_execution_time = 0")

	_, ended = c.background(s)
	operator.rows("KILL " + id)
	if <-ended == nil || c.PingContext(t.Context()) == nil {
		t.Error("the connection outlived KILL")
	}
	operator.fails("KILL 1", 1094, "Unknown thread")

	ctx, leave := context.WithCancel(t.Context())
	leaver := connect(t, s)
	go func() { _, _ = leaver.ExecContext(ctx, endless) }()
	eventually(t, "the query to start", func() bool { return running(s) == 1 })
	leave()
	eventually(t, "the query to end with its client", func() bool { return running(s) == 0 })
	operator.expect("SELECT count(*) FROM orders", "12")

	operator.rows("SET wait_timeout = 1")
	eventually(t, "the idle connection to be closed", func() bool { return len(s.hub.Processes(0)) == 0 })
}

func TestClientThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	s := start(t, func(*Config) {})
	rows, err := connect(t, s, "net_write_timeout=1").QueryContext(t.Context(), "SELECT repeat('x', 100000) FROM range(300)")
	check(t, err)
	defer rows.Close()
	eventually(t, "the connection to be closed", func() bool { return len(s.hub.Processes(0)) == 0 })
	for rows.Next() {
	}
	if rows.Err() == nil {
		t.Error("a part of the result passed for all of it")
	}
}

func TestCloseEndsRunningQueries(t *testing.T) {
	s, err := Start(t.Context(), testConfig())
	check(t, err)
	connect(t, s)
	_, ended := connect(t, s).background(s)
	check(t, s.Close())
	refused(t, "at shutdown", <-ended, 1053, "shutting down")
}

func TestSizeLimits(t *testing.T) {
	s := start(t, func(cfg *Config) { cfg.Engine.MaxResultRows = 5000 })
	c := connect(t, s)
	c.expect("SELECT '' FROM range(5000)", strings.Repeat("|", 4999))
	c.fails("SELECT '' FROM range(5001)", 1104, "5000 rows")
	c.expect("SELECT count(*) FROM orders WHERE id IN (0"+strings.Repeat(",1", 2000)+")", "2")
	c.expect("SELECT "+strings.Repeat("(", 100)+"1+1"+strings.Repeat(")", 100), "2")
	c.fails("SELECT "+strings.Repeat("(", 100_000), 1064, "levels deep")
	if _, err := c.try("SELECT 1" + strings.Repeat("+1", 20_000)); err == nil {
		t.Error("a chain of 20,000 operators ran")
	}
	if got := c.rows("SELECT repeat('x', 17000000)"); len(got) != 17_000_000 {
		t.Errorf("a value larger than a packet came as %d bytes", len(got))
	}

	for range MaxPrepared {
		_, err := c.PrepareContext(t.Context(), "COMMIT")
		check(t, err)
	}
	c.fails("SELECT ?", 1461, "close some", 1)

	c.fails("SELECT length('"+strings.Repeat("x", dialect.MaxLength)+"')", 1105, "the limit is 4194304")
	if _, err := c.try("SELECT '" + strings.Repeat("x", session.MaxStatementBytes) + "'"); err == nil {
		t.Error("a statement past the limit ran")
	}
	connect(t, s).expect("SELECT 1", "1")
}

// Each of these is a short text that stands for many gigabytes.
func TestExpansionIsRefused(t *testing.T) {
	c := connect(t, shared)
	c.rows("SET @big = repeat('x', 900000), @format = repeat('%D', 500)")
	c.rows("PREPARE p FROM 'SELECT 0" + strings.Repeat(",?", 5000) + "'")
	for _, statement := range []string{
		"SELECT 0" + strings.Repeat(",@big", 20_000),
		"SELECT 0" + strings.Repeat(",year(@big)", 20_000),
		"SELECT 0" + strings.Repeat(",date_format(d, @format)", 20_000),
		"EXECUTE p USING 0" + strings.Repeat(",@big", 4999),
	} {
		c.fails(statement, 1064, "expands to more")
	}
}

func TestPreparedStatementsAreBoundedInMemory(t *testing.T) {
	c, statement := connect(t, shared), "COMMIT"+strings.Repeat(",", dialect.MaxTokens-1)
	var err error
	for i := 0; i < 5 && err == nil; i++ {
		_, err = c.PrepareContext(t.Context(), statement)
	}
	refused(t, "five statements of the most tokens", err, 1461, "64 MiB")
}

func TestConnectionLimit(t *testing.T) {
	s := start(t, func(cfg *Config) { cfg.Password = "secret" })
	var last net.Conn
	for range session.MaxConnections {
		c, err := net.Dial("tcp", s.MySQLAddr())
		check(t, err)
		defer c.Close()
		_, err = io.ReadFull(c, make([]byte, 4)) // the greeting
		check(t, err)
		last = c
	}
	dsn := "root:secret@tcp(" + s.MySQLAddr() + ")/"
	_, err := dial(t, dsn)
	refused(t, "one connection too many", err, 1040, "1024")
	last.Close()
	eventually(t, "room for a connection", func() bool { _, err := dial(t, dsn); return err == nil })
}

func TestConnectionRate(t *testing.T) {
	s := start(t, func(*Config) {})
	c := connect(t, s)
	// A test cannot count on connecting that fast, so it spends the next minute's allowance.
	for range 61 {
		s.door.arrivals.ReserveN(time.Now(), ConnectionsPerSecond)
	}
	_, err := dial(t, "root@tcp("+s.MySQLAddr()+")/")
	refused(t, "past the rate", err, 1040, "5000 new connections a second")
	c.expect("SELECT count(*) FROM orders", "12")
}

func TestLoginPacketIsSmall(t *testing.T) {
	login := func(size int) error {
		c, err := mysqlclient.Connect(shared.MySQLAddr(), "root", "", "", func(c *mysqlclient.Conn) error {
			c.SetAttributes(map[string]string{"program_name": strings.Repeat("x", size)})
			return nil
		})
		if err == nil {
			c.Close()
		}
		return err
	}
	check(t, login(60<<10))
	// The refusal may be lost with the unread rest of the packet.
	if err := login(MaxLoginBytes); err == nil || session.MySQLError(err).Code == mysql.ER_ACCESS_DENIED_ERROR {
		t.Errorf("a login past the limit: %v", err)
	}
}

func TestLargeRequestsTakeTurns(t *testing.T) {
	t.Parallel()
	s := start(t, func(*Config) {})
	padding := strings.Repeat(" ", 3*LargeRequestBytes)
	c := connect(t, s)
	c.expect("SELECT 1"+padding, "1")
	eventually(t, "an idle connection to give up its place", func() bool { return len(s.large) == 0 })

	var stalled *mysqlclient.Conn
	for range MaxLargeRequests {
		var err error
		stalled, err = mysqlclient.Connect(s.MySQLAddr(), "root", "", "")
		check(t, err)
		defer stalled.Close()
		_, err = io.WriteString(stalled.Conn.Conn, "\x00\x00\xf0\x00\x03SELECT 1"+padding) // the start of 15 MiB
		check(t, err)
	}
	eventually(t, "every place to be taken", func() bool { return len(s.large) == MaxLargeRequests })
	waiting := make(chan error, 2)
	go func() {
		resp, err := http.Post(s.HTTP().URL()+"/api/query", "", strings.NewReader(`{"sql": "SELECT 3"}`+padding))
		if err == nil {
			if resp.Body.Close(); resp.StatusCode != http.StatusOK {
				err = errors.New(resp.Status)
			}
		}
		waiting <- err
	}()
	go func() {
		_, err := c.try("SELECT 2" + padding)
		waiting <- err
	}()
	connect(t, s).expect("SELECT count(*) FROM orders", "12") // small ones pass
	if len(waiting) > 0 {
		t.Fatal("one large statement too many was read")
	}
	stalled.Close()
	check(t, <-waiting)
	check(t, <-waiting)
}

func TestLogin(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	s := start(t, func(cfg *Config) {
		cfg.User, cfg.Password, cfg.HTTP.TLS = "ann", "secret", &tls.Config{Certificates: certified.TLS.Certificates}
	})
	at := "@tcp(" + s.MySQLAddr() + ")/"
	for _, options := range []string{"", "?tls=skip-verify"} {
		c, err := dial(t, "ann:secret"+at+options)
		check(t, err)
		c.expect("SELECT CURRENT_USER(), count(*) FROM orders", "ann@%,12")
	}
	_, err := dial(t, "ann:secret"+at+"other")
	refused(t, "an unknown database", err, 1049, "other")
	_, err = dial(t, "ann:secret"+at+"?collation=gbk_chinese_ci")
	refused(t, "GBK", err, 1115, "utf8mb4")
	for _, login := range []string{"ann", "ann:wrong", "root:secret", "root"} {
		_, err := dial(t, login+at)
		refused(t, login, err, 1045, "Access denied")
	}
	eventually(t, "a client with a stale password to be slowed", func() bool {
		_, err := dial(t, "ann:wrong"+at)
		return strings.Contains(err.Error(), "too many failed logins")
	})
	eventually(t, "the address to be admitted again", func() bool { _, err := dial(t, "ann:secret"+at); return err == nil })
}

func TestOpenPortNeedsPasswordAndTLS(t *testing.T) {
	for _, password := range []string{"", "secret"} {
		cfg := testConfig()
		cfg.MySQLAddr, cfg.Password = "0.0.0.0:0", password
		if _, err := Start(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "--tls-cert") {
			t.Errorf("with the password %q: %v", password, err)
		}
	}
}
