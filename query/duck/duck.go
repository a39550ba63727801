//go:build cgo

// Package duck runs SQL on an embedded, sandboxed DuckDB.
//
// It calls the C API's bindings rather than the database/sql driver, which
// builds a whole result in memory before any limit can be applied to it.
package duck

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	c "github.com/duckdb/duckdb-go-bindings"

	"pcfs/query/catalog"
	"pcfs/query/tree"
)

// Config says what DuckDB may use.
type Config struct {
	Dir         string // the only folder that it may read; empty means all
	SpillDir    string // where it makes its own folder; default os.TempDir()
	MemoryLimit int64  // bytes; default 80% of the machine's memory
	// Setup is run once, before the sandbox closes.
	Setup []string
}

// A DB is one instance of DuckDB, with a pool of connections.
type DB struct {
	db    c.Database
	spill string

	mu     sync.Mutex
	idle   []*Conn
	opened int
}

// Open starts DuckDB. Once it returns, no SQL can change a setting other than
// the time zone, load an extension or read outside cfg.Dir. DuckDB cannot be
// told not to write inside it: that is left to package gate.
func Open(ctx context.Context, cfg Config) (*DB, error) {
	if cfg.SpillDir != "" {
		if err := os.MkdirAll(cfg.SpillDir, 0o700); err != nil {
			return nil, fmt.Errorf("spill directory: %w", err)
		}
	}
	spill, err := os.MkdirTemp(cfg.SpillDir, "pcfs-spill-")
	if err != nil {
		return nil, fmt.Errorf("spill directory: %w", err)
	}
	db := &DB{spill: spill}
	if err := db.start(); err != nil {
		return nil, errors.Join(err, os.Remove(spill))
	}
	if err := db.configure(ctx, cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("starting DuckDB: %w", err), db.Close())
	}
	return db, nil
}

func (db *DB) start() error {
	var config c.Config
	if c.CreateConfig(&config) == c.StateError {
		return errors.New("starting DuckDB: out of memory")
	}
	defer c.DestroyConfig(&config)
	for _, name := range []string{"autoinstall_known_extensions", "autoload_known_extensions"} {
		if c.SetConfig(config, name, "false") == c.StateError {
			return fmt.Errorf("starting DuckDB: cannot turn off %s", name)
		}
	}
	var message string
	if c.OpenExt("", &db.db, config, &message) == c.StateError {
		return fmt.Errorf("starting DuckDB: %s", message)
	}
	return nil
}

func (db *DB) configure(ctx context.Context, cfg Config) error {
	conn, err := db.connect()
	if err != nil {
		return err
	}
	defer c.Disconnect(&conn.conn)
	if err := conn.registerFeed(); err != nil {
		return err
	}
	statements := []string{
		"SET temp_directory = " + catalog.QuoteText(db.spill),
		"SET allocator_background_threads = true", // or freed memory stays resident
		// It keeps an entry for each path ever read, and every load brings new paths.
		// The kernel caches the bytes.
		"SET enable_external_file_cache = false",
	}
	if cfg.MemoryLimit > 0 {
		statements = append(statements, fmt.Sprintf("SET memory_limit = '%dB'", cfg.MemoryLimit))
	}
	statements = append(statements, cfg.Setup...)
	statements = append(statements,
		"SET allowed_directories = ["+catalog.QuoteText(cfg.Dir+"/")+"]",
		"SET allowed_configs = ['TimeZone']",
		"SET enable_external_access = false",
		"SET lock_configuration = true")
	for _, s := range statements {
		if err := conn.Exec(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (db *DB) connect() (*Conn, error) {
	conn := &Conn{db: db, views: map[view][sha256.Size]byte{}}
	if c.Connect(db.db, &conn.conn) == c.StateError {
		return nil, errors.New("cannot connect to DuckDB")
	}
	return conn, nil
}

// Conn takes a connection from the pool, which grows to the most that were ever
// in use at once.
func (db *DB) Conn(ctx context.Context) (*Conn, error) {
	db.mu.Lock()
	if n := len(db.idle); n > 0 {
		conn := db.idle[n-1]
		db.idle = db.idle[:n-1]
		db.mu.Unlock()
		return conn, nil
	}
	db.opened++
	home := "__pcfs_" + strconv.Itoa(db.opened) + "_"
	db.mu.Unlock()

	conn, err := db.connect()
	if err != nil {
		return nil, err
	}
	// Each connection has its own views, so that queries running together can
	// see different snapshots of a table under its one name.
	conn.home, conn.space = home, Rows
	setup := ""
	for _, space := range []Space{Columns, Rows} {
		setup += fmt.Sprintf("ATTACH ':memory:' AS %[1]s; CREATE SCHEMA %[1]s.%[2]s; ", home+string(space), tree.Database)
	}
	if err := conn.Exec(context.WithoutCancel(ctx), setup+conn.enter(conn.space)); err != nil {
		c.Disconnect(&conn.conn)
		return nil, err
	}
	return conn, nil
}

// Close ends DuckDB and removes what it spilled. Every connection must have
// been released.
func (db *DB) Close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, conn := range db.idle {
		c.Disconnect(&conn.conn)
	}
	db.idle = nil
	c.Close(&db.db)
	return os.RemoveAll(db.spill)
}
