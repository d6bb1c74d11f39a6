package servers

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	latestPostgresVersion = "18"
	postgresUser          = "postgres"
	nobody                = 65534 // the user and group that PostgreSQL runs as, since it does not run as root
)

// PostgresServer is a PostgreSQL cluster set up for logical replication, with SCRAM passwords.
type PostgresServer struct {
	server
	Addr         string
	BinDirectory string // the directory of psql, pgbench and the like
	// Settings take effect at the next Start. They are given on the command line, so they override ALTER SYSTEM.
	Settings map[string]string

	options Options
}

// StartPostgres starts a new cluster.
func StartPostgres(options Options) (*PostgresServer, error) {
	s, err := newPostgres(options)
	if err != nil {
		return nil, err
	}
	return closeOnError(s, s.create(s.initdb))
}

func newPostgres(options Options) (s *PostgresServer, err error) {
	options.Version = cmp.Or(options.Version, os.Getenv("WALCLOCK_TEST_POSTGRES"), latestPostgresVersion)
	s = &PostgresServer{options: options, Settings: MergeSettings(options.Settings)}
	s.BinDirectory, err = installCondaPackage("postgresql", options.Version)
	if err != nil {
		return nil, err
	}
	s.server, err = newServer("postgres", &s.Addr)
	return s, err
}

// create calls populate to create the data directory, and starts the cluster.
func (s *PostgresServer) create(populate func() error) error {
	if os.Geteuid() == 0 {
		if err := os.Chown(s.Dir, nobody, nobody); err != nil {
			return err
		}
	}
	if err := populate(); err != nil {
		return err
	}
	return s.Start()
}

func (s *PostgresServer) initdb() error {
	if err := os.WriteFile(s.path("password"), []byte(Password), 0o644); err != nil {
		return err
	}
	args := []string{"--pgdata", s.DataDir(), "--username", postgresUser, "--pwfile", s.path("password"),
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"}
	if err := run(s.command("initdb", args...)); err != nil {
		return fmt.Errorf("%w(root runs PostgreSQL as nobody, who must be able to reach WALCLOCK_CACHE and TMPDIR)",
			err)
	}
	settings := MergeSettings(map[string]string{
		"listen_addresses": loopback, "unix_socket_directories": "", "timezone": "UTC", "wal_level": "logical",
		"max_replication_slots": "100", "max_wal_senders": "100", "max_connections": "300",
	},
		s.options.unlessBenchmark(map[string]string{
			"fsync": "off", "shared_buffers": "64MB", "jit": "off", "wal_writer_delay": "10ms",
		}))
	conf, err := os.ReadFile(filepath.Join(s.DataDir(), "postgresql.conf"))
	if err != nil {
		return err
	}
	for name, value := range settings {
		conf = fmt.Appendf(conf, "%s = '%s'\n", name, value)
	}
	return os.WriteFile(filepath.Join(s.DataDir(), "postgresql.conf"), conf, 0o600)
}

// DataDir is the cluster's PGDATA.
func (s *PostgresServer) DataDir() string { return s.path("data") }

func (s *PostgresServer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.BinDirectory, program), args...)
	cmd.Dir = s.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"} // none of the user's PG* variables
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	setParentDeathSignal(cmd.SysProcAttr, syscall.SIGQUIT) // unlike SIGKILL, it frees the shared memory
	return cmd
}

// Start starts the cluster again, on the same address, after Stop or Crash.
func (s *PostgresServer) Start() error {
	_, port, _ := net.SplitHostPort(s.Addr)
	args := []string{"-D", s.DataDir(), "-p", port}
	for name, value := range s.Settings {
		args = append(args, "-c", name+"="+value)
	}
	return s.launch(s.command("postgres", args...), func() error { return withConnection(s.admin, selectOne) })
}

// Stop is a fast shutdown: it ends sessions, waits for replication clients to confirm, and writes a checkpoint.
func (s *PostgresServer) Stop() error {
	s.Signal(syscall.SIGINT)
	if status := s.Wait(); status != 0 {
		return s.wrapWithOutput(fmt.Errorf("shutdown ended with status %d", status))
	}
	return nil
}

// Crash ends the cluster with no checkpoint, so that the next Start recovers from the WAL.
func (s *PostgresServer) Crash() {
	s.Signal(syscall.SIGQUIT)
	s.Wait()
}

// Restart is Stop, then Start.
func (s *PostgresServer) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start()
}

// Close stops the cluster and removes its data.
func (s *PostgresServer) Close() {
	if s.Process != nil {
		s.Crash()
	}
	s.remove()
}

// StartStandby clones the cluster and starts the clone as its streaming standby, with these settings added.
func (s *PostgresServer) StartStandby(settings map[string]string) (*PostgresServer, error) {
	options := s.options
	options.Settings = MergeSettings(s.Settings, settings)
	standby, err := newPostgres(options)
	if err != nil {
		return nil, err
	}
	return closeOnError(standby, standby.create(func() error {
		return run(standby.command("pg_basebackup", "--pgdata", standby.DataDir(), "--dbname",
			s.describe("postgres").URL,
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	}))
}

// Promote makes a standby a primary, and returns once it accepts writes.
func (s *PostgresServer) Promote() error {
	return run(s.command("pg_ctl", "promote", "--wait", "-D", s.DataDir()))
}

func (s *PostgresServer) describe(name string) *Database {
	return describeDatabase("postgres", "postgresql", s.Addr, postgresUser, name)
}

// Open connects to a database that exists.
func (s *PostgresServer) Open(name string) (*Database, error) {
	db := s.describe(name)
	config, err := pgxpool.ParseConfig(db.URL + "?sslmode=disable&pool_max_conns=16")
	if err != nil {
		return nil, err
	}
	// Tests restart servers and end sessions, which must not break the next statement.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return !s.options.Benchmark }
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec // tests change tables, so nothing is cached
	db.Pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return db, err
}

func (s *PostgresServer) admin() (*Database, error) { return s.Open("postgres") }

// NewDatabase creates a database that its Close drops, along with its replication slots.
func (s *PostgresServer) NewDatabase() (*Database, error) {
	return createDatabase(s.admin, s.Open, func(name string) error {
		if !s.IsRunning() {
			return nil
		}
		return withConnection(s.admin, func(admin *Database) error {
			return Poll(func() error { return dropPostgresDatabase(admin, name) })
		})
	})
}

// dropPostgresDatabase fails until the database's slots are idle. Dropping a database drops its idle slots.
func dropPostgresDatabase(admin *Database, name string) error {
	if err := admin.Run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1",
		name); err != nil {
		return err
	}
	return admin.Run("DROP DATABASE IF EXISTS " + name + " WITH (FORCE)")
}
