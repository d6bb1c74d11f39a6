// Package servers installs and runs the real servers that the tests, the demo and the benchmarks use.
//
// The Start functions return errors and are for programs other than tests. Each installs what it needs on first use,
// runs it on loopback with its data in a temporary directory, and returns a server whose Close stops it and removes the
// data.
//
// The functions that take a testing.TB share one server of each kind among a package's tests, and give each test a
// database or a name prefix of its own. They need
//
//	func TestMain(m *testing.M) { servers.Main(m) }
package servers

// Options adjust a server. The zero value is for tests.
type Options struct {
	// Benchmark gives ordinary durability and JVM settings in place of a quick start and a small footprint.
	Benchmark bool
	// Version is PostgreSQL's major version: by default WALCLOCK_TEST_POSTGRES, or else the newest supported.
	Version string
	// Settings, under the server's own parameter names, override the defaults.
	Settings map[string]string
	// JVMFlags replace the default flags for Kafka, Kafka Connect and QuestDB.
	JVMFlags []string
}

// Password is the password of every account that this package creates. It is distinctive so that tests can search for
// it in logs.
const Password = "hush4w1clk"

const loopback = "127.0.0.1"
