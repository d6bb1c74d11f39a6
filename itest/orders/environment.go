package orders

import (
	"errors"

	"github.com/walclock/walclock/itest/servers"
)

// Environment is every server that an order passes through, for programs that are not tests.
type Environment struct {
	*servers.Stack
	Source, Target *servers.PostgresServer
	Broker         *servers.Broker
	closers        []func()
}

// StartEnvironment starts the servers. Close stops them.
func StartEnvironment(options servers.Options) (_ *Environment, err error) {
	env := &Environment{}
	defer func() {
		if err != nil {
			env.Close()
		}
	}()
	env.Stack, err = servers.StartStack(options)
	if err != nil {
		return nil, err
	}
	env.closers = append(env.closers, env.Stack.Close)
	for _, cluster := range []**servers.PostgresServer{&env.Source, &env.Target} {
		*cluster, err = servers.StartPostgres(options)
		if err != nil {
			return nil, err
		}
		env.closers = append(env.closers, (*cluster).Close)
	}
	env.Broker, err = env.Kafka.NewBroker()
	return env, err
}

// NewTargets returns an empty database on each of the three target servers.
func (l *Environment) NewTargets(table string) ([]Replica, error) {
	postgres, postgresErr := l.Target.NewDatabase()
	mysql, mysqlErr := l.MySQL.NewDatabase()
	questdb, questDBErr := l.QuestDB.NewDatabase()
	return NewTargetReplicas(postgres, mysql, questdb, table), errors.Join(postgresErr, mysqlErr, questDBErr)
}

// Close stops the servers and removes their data.
func (l *Environment) Close() {
	for _, closeServer := range l.closers {
		closeServer()
	}
}
