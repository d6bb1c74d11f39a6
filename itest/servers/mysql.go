package servers

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/go-sql-driver/mysql"
)

const (
	mysqlVersion = "9.6"
	mysqlUser    = "walclock"
)

// MySQLServer is MySQL, or MariaDB when WALCLOCK_TEST_MYSQL is "mariadb".
type MySQLServer struct {
	server
	Addr string

	program string
	args    []string
	env     []string
}

// StartMySQL starts a new server.
func StartMySQL(options Options) (s *MySQLServer, err error) {
	s = &MySQLServer{}
	s.server, err = newServer("mysql", &s.Addr)
	if err != nil {
		return nil, err
	}
	return closeOnError(s, s.create(options))
}

func (s *MySQLServer) create(options Options) error {
	s.args = []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.Dir}
	if os.Geteuid() == 0 {
		s.args = append(s.args, "--user=root")
	}
	var err error
	switch product := os.Getenv("WALCLOCK_TEST_MYSQL"); product {
	case "", "mysql":
		err = s.initMySQL(options)
	case "mariadb":
		err = s.initMariaDB()
	default:
		err = fmt.Errorf("WALCLOCK_TEST_MYSQL is %q: use mysql or mariadb", product)
	}
	if err != nil {
		return err
	}
	account := fmt.Sprintf("CREATE USER IF NOT EXISTS %[1]s IDENTIFIED BY '%[2]s';\nGRANT ALL ON *.* TO %[1]s WITH "+
		"GRANT OPTION;\nDROP USER IF EXISTS root@localhost;\n", mysqlUser, Password)
	if err := os.WriteFile(s.path("account.sql"), []byte(account), 0o600); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(s.Addr)
	settings := MergeSettings(map[string]string{
		"bind-address": loopback, "port": port, "socket": s.path("socket"), "init-file": s.path("account.sql"),
		"max-connections": "500",
	}, options.unlessBenchmark(map[string]string{
		"innodb-flush-log-at-trx-commit": "0", "innodb-flush-method": "nosync", "innodb-doublewrite": "OFF",
		"sync-binlog": "0", "performance-schema": "OFF",
	}), options.Settings)
	for name, value := range settings {
		s.args = append(s.args, "--"+name+"="+value)
	}
	return s.Start()
}

func (s *MySQLServer) initMySQL(options Options) error {
	bin, err := installCondaPackage("mysql-server", mysqlVersion)
	if err != nil {
		return err
	}
	s.program = filepath.Join(bin, "mysqld")
	s.args = append(s.args, "--mysqlx=OFF")
	if !options.Benchmark {
		s.args = append(s.args, "--skip-log-bin", "--innodb-log-writer-threads=OFF")
	}
	return run(s.command("--initialize-insecure", "--innodb-flush-method=nosync"))
}

func (s *MySQLServer) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, slices.Concat(s.args, args)...)
	cmd.Env = append(os.Environ(), s.env...)
	return cmd
}

// Start starts the server again, on the same address, after Stop or Kill.
func (s *MySQLServer) Start() error {
	return s.launch(s.command(), func() error { return withConnection(s.admin, selectOne) })
}

// Open connects to a database that exists. The sessions' time zone is UTC.
func (s *MySQLServer) Open(name string) (*Database, error) {
	config := mysql.NewConfig()
	config.Net = "tcp"
	config.Addr = s.Addr
	config.User = mysqlUser
	config.Passwd = Password
	config.DBName = name
	config.MultiStatements = true
	config.InterpolateParams = true
	config.Params = map[string]string{"time_zone": "'+00:00'"}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := describeDatabase("mysql", "mysql", s.Addr, mysqlUser, name)
	db.DB = sql.OpenDB(connector)
	return db, nil
}

func (s *MySQLServer) admin() (*Database, error) { return s.Open("") }

// NewDatabase creates a database that its Close drops.
func (s *MySQLServer) NewDatabase() (*Database, error) {
	return createDatabase(s.admin, s.Open, func(name string) error {
		return withConnection(s.admin, func(admin *Database) error {
			// Reading processlist fails with error 3854 while any session's statement has a 4-byte character.
			return Poll(func() error { return dropMySQLDatabase(admin, name) })
		})
	})
}

// dropMySQLDatabase first ends the database's sessions, since one in a transaction would block the drop.
func dropMySQLDatabase(admin *Database, name string) error {
	sessions, err := admin.Query("SELECT id FROM information_schema.processlist WHERE db = ?", name)
	if err != nil {
		return err
	}
	for _, session := range sessions {
		_ = admin.Run("KILL " + session[0]) // it may have ended since
	}
	return admin.Run("DROP DATABASE IF EXISTS " + name)
}
