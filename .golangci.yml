version: "2"

run:
  build-tags: [clients, install]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    errcheck:
      exclude-functions:
        - (net/http.ResponseWriter).Write
    errorlint:
      errorf: false # %v keeps a cause out of errors.Is on purpose
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # Imports run one way: fs and peer -> blockcache -> s3src. The sidecar reaches
        # the mount only through its files and internal/control. Each rule lists all
        # of our own packages that a layer may import.
        leaves:
          list-mode: lax
          files: ["${base-path}/s3src/**", "${base-path}/internal/control/**", "${base-path}/internal/door/**", "${base-path}/internal/footer/**", "${base-path}/internal/metrics/**", "${base-path}/internal/s3model/**", "${base-path}/internal/settings/**", "${base-path}/internal/threads/**", "${base-path}/internal/tpch/**", "!$test"]
          deny: &ours [{pkg: pcfs/, desc: imports run one way; see .golangci.yml}]
        http:
          list-mode: lax
          files: ["${base-path}/internal/httpd/**", "${base-path}/internal/statuspage/**", "!$test"]
          deny: *ours
          allow: [pcfs/internal/control, pcfs/internal/door, pcfs/internal/httpd, pcfs/internal/metrics, pcfs/internal/settings]
        blockcache:
          list-mode: lax
          files: ["${base-path}/blockcache/**", "!$test"]
          deny: *ours
          allow: [pcfs/s3src, pcfs/internal/footer, pcfs/internal/metrics]
        prefetch:
          list-mode: lax
          files: ["${base-path}/internal/prefetch/**", "!$test"]
          deny: *ours
          allow: [pcfs/s3src, pcfs/blockcache, pcfs/fs/names, pcfs/internal/footer]
        fs:
          list-mode: lax
          files: ["${base-path}/fs/**", "!$test"]
          deny: *ours
          allow: [pcfs/s3src, pcfs/blockcache, pcfs/fs/names, pcfs/internal/control, pcfs/internal/metrics, pcfs/internal/prefetch]
        peer:
          list-mode: lax
          files: ["${base-path}/peer/**", "!$test"]
          deny: *ours
          allow: [pcfs/s3src, pcfs/blockcache, pcfs/internal/control, pcfs/internal/door, pcfs/internal/httpd, pcfs/internal/metrics, pcfs/internal/settings]
        node:
          files: ["${base-path}/internal/node/**", "!$test"]
          deny: [{pkg: pcfs/query, desc: the mount knows nothing of the sidecar}]
        query:
          list-mode: lax
          files: ["${base-path}/query/**", "!$test"]
          deny: *ours
          allow: [pcfs/query, pcfs/s3src, pcfs/internal/control, pcfs/internal/door, pcfs/internal/httpd, pcfs/internal/metrics,
            pcfs/internal/footer, pcfs/internal/settings, pcfs/internal/statuspage]
        catalog:
          list-mode: lax
          files: ["${base-path}/query/catalog/**", "!$test"]
          deny: *ours
          allow: [pcfs/query/catalog, pcfs/s3src, pcfs/internal/control, pcfs/internal/footer]
        engine:
          files: ["${base-path}/query/**", "!${base-path}/query/server/**", "!$test"]
          deny: [{pkg: pcfs/query/server, desc: the engine knows no protocol}]
        harness:
          files: [$all, "!$test", "!${base-path}/integration/**"]
          deny:
            - {pkg: pcfs/integration, desc: the harness is for tests}

        # Each library stays inside its package. Tests may use any as a client or an oracle.
        aws-sdk:
          files: [$all, "!$test", "!${base-path}/s3src/**", "!${base-path}/integration/**"]
          deny:
            - {pkg: github.com/aws/, desc: the AWS SDK stays in s3src}
        badger:
          files: [$all, "!$test", "!${base-path}/blockcache/**"]
          deny:
            - {pkg: github.com/dgraph-io/badger, desc: Badger stays in blockcache}
        go-fuse:
          files: [$all, "!$test", "!${base-path}/fs/**"]
          deny:
            - {pkg: github.com/hanwen/go-fuse, desc: FUSE stays in fs}
        cluster:
          files: [$all, "!$test", "!${base-path}/peer/**"]
          deny:
            - {pkg: google.golang.org/grpc, desc: gRPC stays in peer}
            - {pkg: github.com/hashicorp/memberlist, desc: memberlist stays in peer}
            - {pkg: github.com/sony/gobreaker, desc: gobreaker stays in peer}
        duckdb:
          files: [$all, "!$test", "!${base-path}/query/duck/**", "!${base-path}/internal/tpch/**"]
          deny:
            - {pkg: github.com/duckdb/, desc: "DuckDB stays in query/duck and the sample data's generator"}
        iceberg-go:
          files: [$all, "!$test", "!${base-path}/query/catalog/iceberg/**", "!${base-path}/query/tablewrite/**"]
          deny:
            - {pkg: github.com/apache/iceberg-go, desc: iceberg-go stays in query/catalog/iceberg and query/tablewrite}
        go-mysql:
          files: [$all, "!$test", "!${base-path}/query/server/**"]
          deny:
            - {pkg: github.com/go-mysql-org/, desc: go-mysql stays in query/server}
        gofakes3:
          files: [$all, "!$test", "!${base-path}/internal/s3model/**"]
          deny:
            - {pkg: github.com/johannesboyne/gofakes3, desc: the embedded S3 stays in internal/s3model}
        cobra:
          files: [$all, "!${base-path}/cmd/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: only cmd/pcfs knows commands}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
