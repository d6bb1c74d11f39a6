package servers

import (
	"os"
	"sync"
	"testing"
)

// running holds the servers that this test process has started for all its tests.
var running struct {
	sync.Mutex
	servers []interface{ Close() }
}

// Main runs a package's tests, then stops the servers that they caused to start.
func Main(m *testing.M) {
	status := m.Run()
	running.Lock()
	for _, s := range running.servers {
		s.Close()
	}
	os.Exit(status)
}

// CloseAtExit registers a started server for Main to close. With sync.OnceValues, it shares a server
// among the tests of a package.
func CloseAtExit[S interface{ Close() }](s S, err error) (S, error) {
	if err == nil {
		running.Lock()
		defer running.Unlock()
		running.servers = append(running.servers, s)
	}
	return s, err
}

var (
	sharedPostgres = sync.OnceValues(func() (*PostgresServer, error) { return CloseAtExit(StartPostgres(Options{})) })

	sharedTargetPostgres = sync.OnceValues(func() (*PostgresServer, error) {
		return CloseAtExit(StartPostgres(Options{Version: os.Getenv("WALCLOCK_TEST_TARGET_POSTGRES")}))
	})

	sharedMySQL = sync.OnceValues(func() (*MySQLServer, error) {
		if addr := os.Getenv(mysqlVariable); addr != "" {
			return &MySQLServer{Addr: addr}, nil
		}
		return CloseAtExit(StartMySQL(Options{}))
	})

	sharedQuestDB = sync.OnceValues(func() (*QuestDBServer, error) {
		if addr := os.Getenv(questDBVariable); addr != "" {
			return &QuestDBServer{Addr: addr, PGAddr: os.Getenv(questDBPGVariable)}, nil
		}
		return CloseAtExit(StartQuestDB(Options{}))
	})

	sharedKafka = sync.OnceValues(func() (*KafkaServer, error) {
		if addr := os.Getenv(kafkaVariable); addr != "" {
			return &KafkaServer{Addr: addr}, nil
		}
		return CloseAtExit(StartKafka(Options{}))
	})

	sharedConnect = sync.OnceValues(func() (*ConnectWorker, error) {
		kafka, err := sharedKafka()
		if err != nil {
			return nil, err
		}
		return CloseAtExit(StartConnect(kafka.Addr, Options{}))
	})
)

// NewPostgresDatabase returns a new database in this process's cluster.
func NewPostgresDatabase(t testing.TB) *Database {
	t.Helper()
	return newTestDatabase(t, sharedPostgres)
}

// NewTargetPostgresDatabase returns a new database in a second cluster, where an open transaction cannot block the
// creation of a slot in the first. WALCLOCK_TEST_TARGET_POSTGRES chooses its version.
func NewTargetPostgresDatabase(t testing.TB) *Database {
	t.Helper()
	return newTestDatabase(t, sharedTargetPostgres)
}

// NewMySQLDatabase returns a new database.
func NewMySQLDatabase(t testing.TB) *Database { t.Helper(); return newTestDatabase(t, sharedMySQL) }

// NewQuestDBDatabase returns a connection with a unique prefix for the names of tables.
func NewQuestDBDatabase(t testing.TB) *Database { t.Helper(); return newTestDatabase(t, sharedQuestDB) }

func newTestDatabase[S interface{ NewDatabase() (*Database, error) }](
	t testing.TB, shared func() (S, error),
) *Database {
	t.Helper()
	s, err := shared()
	Must(t, err)
	db, err := s.NewDatabase()
	Must(t, err)
	t.Cleanup(func() { Must(t, db.Close()) })
	return db
}

// NewKafkaBroker returns a connection with a unique prefix for the names of topics.
func NewKafkaBroker(t testing.TB) *Broker {
	t.Helper()
	s, err := sharedKafka()
	Must(t, err)
	broker, err := s.NewBroker()
	Must(t, err)
	t.Cleanup(func() { Must(t, broker.Close()) })
	return broker
}

// StartPrivatePostgres starts a cluster that the test may stop, crash or clone, and returns it with a new database.
func StartPrivatePostgres(t testing.TB, options Options) (*PostgresServer, *Database) {
	t.Helper()
	s, err := StartPostgres(options)
	Must(t, err)
	closeAtCleanup(t, &s.server, s.Close)
	db, err := s.NewDatabase()
	Must(t, err)
	t.Cleanup(func() { go db.Pool.Close() })
	return s, db
}

// RunConnect starts a worker of the test's own on the shared Kafka, and adds the connectors to it.
func RunConnect(t testing.TB, options Options, connectors ...map[string]string) *ConnectWorker {
	t.Helper()
	kafka, err := sharedKafka()
	Must(t, err)
	worker, err := StartConnect(kafka.Addr, options)
	Must(t, err)
	closeAtCleanup(t, &worker.server, worker.Close)
	for _, config := range connectors {
		Must(t, worker.PutConnector(config))
	}
	return worker
}

// RunDebezium runs a connector until the test ends, on a worker that the package's tests share.
func RunDebezium(t testing.TB, config map[string]string) *ConnectWorker {
	t.Helper()
	worker, err := sharedConnect()
	Must(t, err)
	Must(t, worker.PutConnector(config))
	t.Cleanup(func() {
		logOutputOnFailure(t, worker.Process)
		_ = worker.Delete(config["name"]) // the test may have done so
	})
	return worker
}

func closeAtCleanup(t testing.TB, s *server, closeServer func()) {
	t.Cleanup(func() {
		logOutputOnFailure(t, s.Process)
		closeServer()
	})
}
