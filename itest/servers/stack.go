package servers

import "golang.org/x/sync/errgroup"

// The environment variables by which a process finds the servers of a Stack that another process runs.
const (
	kafkaVariable     = "WALCLOCK_TEST_KAFKA_ADDR"
	mysqlVariable     = "WALCLOCK_TEST_MYSQL_ADDR"
	questDBVariable   = "WALCLOCK_TEST_QUESTDB_ADDR"
	questDBPGVariable = "WALCLOCK_TEST_QUESTDB_PG_ADDR"
)

// Stack is the servers that test packages can share. PostgreSQL is not among them, because creating a slot waits for
// transactions anywhere in the cluster.
type Stack struct {
	Kafka   *KafkaServer
	MySQL   *MySQLServer
	QuestDB *QuestDBServer
}

// StartStack starts the three servers in parallel. Only options.Benchmark applies to all of them.
func StartStack(options Options) (*Stack, error) {
	s := &Stack{}
	var group errgroup.Group
	group.Go(func() (err error) { s.Kafka, err = StartKafka(options); return err })
	group.Go(func() (err error) { s.MySQL, err = StartMySQL(options); return err })
	group.Go(func() (err error) { s.QuestDB, err = StartQuestDB(options); return err })
	return closeOnError(s, group.Wait())
}

// Env is what a test process needs in its environment to use these servers.
func (s *Stack) Env() []string {
	return []string{
		kafkaVariable + "=" + s.Kafka.Addr,
		mysqlVariable + "=" + s.MySQL.Addr,
		questDBVariable + "=" + s.QuestDB.Addr,
		questDBPGVariable + "=" + s.QuestDB.PGAddr,
	}
}

// Close stops the servers and removes their data.
func (s *Stack) Close() {
	if s.Kafka != nil {
		s.Kafka.Close()
	}
	if s.MySQL != nil {
		s.MySQL.Close()
	}
	if s.QuestDB != nil {
		s.QuestDB.Close()
	}
}
