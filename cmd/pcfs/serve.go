//go:build cgo

package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pcfs/internal/httpd"
	"pcfs/internal/settings"
	"pcfs/internal/threads"
	"pcfs/query"
	"pcfs/query/server"
)

const defaultMySQLAddr = "127.0.0.1:9030"

func init() { commands = append(commands, newServeCommand) }

// registerEngine adds the flags that serve and query --dir share.
func registerEngine(f *pflag.FlagSet, cfg *query.Config) {
	f.StringArrayVar(&cfg.Tables, "table", nil, "another table, as `NAME=PATH` with PATH inside DIR; repeatable")
	f.StringArrayVar(&cfg.PartitionTypes, "partition-type", nil, "a partition column's type, as `TABLE.COLUMN=TYPE`; repeatable")
	f.StringVar(&cfg.IcebergCatalog, "iceberg-catalog", "", "`URL` of an Iceberg REST catalog whose tables lie inside DIR")
	f.StringVar(&cfg.IcebergTokenFile, "iceberg-token-file", "", "`FILE` with that catalog's bearer token")
	f.Var((*byteSize)(&cfg.MemoryLimit), "memory-limit", "memory for queries, past which they spill to disk (default 80% of the machine's)")
	f.StringVar(&cfg.SpillDir, "spill-dir", "", "`DIR` to spill into (default the temporary directory)")
	f.Int64Var(&cfg.MaxResultRows, "max-result-rows", query.DefaultMaxResultRows, "a result of more than `N` rows is an error")
	cfg.MaxResultBytes = query.DefaultMaxResultBytes
	f.Var((*byteSize)(&cfg.MaxResultBytes), "max-result-size", "a result that takes more memory is an error")
}

func newServeCommand() *cobra.Command {
	var (
		cfg          = server.Config{Release: version}
		common       commonFlags
		daemon       daemonFlags
		passwordFile string
	)
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Answer SQL over the tables in a mount or a local folder, for MySQL clients and HTTP",
		Example: `  pcfs serve /mnt/lake
  mariadb -h 127.0.0.1 -P 9030 -u root -e 'SHOW TABLES'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the folder that holds the tables: pcfs serve DIR")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if daemon.wanted() {
				return daemon.spawn(cmd.Context())
			}
			if cfg.Log, err = daemon.logger(); err != nil {
				return err
			}
			if cfg.Engine.Dir, err = filepath.Abs(args[0]); err != nil {
				return err
			}
			cfg.Engine.Settings = settings.NewSidecar()
			if err := loadSettings(&common, cfg.Engine.Settings, "serve", cfg.Engine.Dir, cfg.Log); err != nil {
				return err
			}
			if cfg.HTTP, err = common.http(); err != nil {
				return err
			}
			if cfg.Password, err = httpd.ReadSecret(passwordFile); err != nil {
				return fmt.Errorf("--password-file: %w", err)
			}
			s, err := server.Start(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			ports := []string{"mysql: " + s.MySQLAddr(), "http: " + s.HTTP().Addr()}
			if addr := s.HTTP().MetricsAddr(); addr != "" {
				ports = append(ports, "metrics: "+addr)
			}
			daemon.ready(ports)
			go threads.Shed(cmd.Context())
			<-cmd.Context().Done()
			return s.Close()
		},
	}
	f := cmd.Flags()
	f.StringVar(&cfg.MySQLAddr, "mysql-listen", defaultMySQLAddr, "`HOST:PORT` for MySQL clients; beyond loopback it needs a password and TLS")
	f.StringVar(&cfg.User, "user", "root", "the `NAME` that MySQL clients log in with")
	f.StringVar(&passwordFile, "password-file", "", "`FILE` with their password; with none, only you and root can connect")
	f.IntVar(&cfg.Engine.MaxConcurrent, "max-concurrent-queries", 0, "run `N` queries at once, while the others wait (default 4 for each core)")
	registerEngine(f, &cfg.Engine)
	common.register(f, "127.0.0.1:8030")
	daemon.register(f)
	return cmd
}
