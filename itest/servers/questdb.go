package servers

import (
	"context"
	"net"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const questDBVersion = "9.3.4"

// QuestDBServer is QuestDB, with no authentication on HTTP.
type QuestDBServer struct {
	server
	Addr   string // HTTP
	PGAddr string // PostgreSQL's wire protocol

	options Options
}

// StartQuestDB starts a new server.
func StartQuestDB(options Options) (s *QuestDBServer, err error) {
	s = &QuestDBServer{options: options}
	s.server, err = newServer("questdb", &s.Addr, &s.PGAddr)
	if err != nil {
		return nil, err
	}
	return closeOnError(s, s.Start())
}

// Start starts the server again, on the same addresses, after Stop or Kill.
func (s *QuestDBServer) Start() error {
	lib, err := installJars("questdb-"+questDBVersion, []string{"org.questdb:questdb:" + questDBVersion})
	if err != nil {
		return err
	}
	cmd, err := javaCommand(s.options, "768m", "-Djava.io.tmpdir="+s.Dir, "-p", lib, "-m",
		"io.questdb/io.questdb.ServerMain", "-d", s.Dir)
	if err != nil {
		return err
	}
	cmd.Env = append(os.Environ(), "QDB_LOG_W_STDOUT_LEVEL=ERROR")
	for name, value := range s.settings() {
		cmd.Env = append(cmd.Env, "QDB_"+strings.ToUpper(strings.ReplaceAll(name, ".", "_"))+"="+value)
	}
	return s.launch(cmd, func() error { return withConnection(s.open, selectOne) })
}

func (s *QuestDBServer) settings() map[string]string {
	// By default idle workers spin, and every column's file grows 16 MB at a time.
	lowResourceSettings := map[string]string{
		"cairo.writer.data.append.page.size": "256K", "cairo.o3.column.memory.size": "256K",
		"cairo.writer.data.index.value.append.page.size": "256K", "cairo.system.writer.data.append.page.size": "256K",
	}
	for _, pool := range []string{
		"shared", "shared.network", "shared.query", "shared.write", "wal.apply", "mat.view.refresh", "view.compiler",
		"export",
	} {
		lowResourceSettings[pool+".worker.count"] = "1"
		lowResourceSettings[pool+".worker.yield.threshold"] = "1"
		lowResourceSettings[pool+".worker.nap.threshold"] = "2"
		lowResourceSettings[pool+".worker.sleep.threshold"] = "20"
		lowResourceSettings[pool+".worker.sleep.timeout"] = "10"
	}
	return MergeSettings(map[string]string{
		"http.net.bind.to": s.Addr, "pg.net.bind.to": s.PGAddr, "pg.password": Password,
		"line.tcp.enabled": "false", "http.min.enabled": "false", "telemetry.enabled": "false",
		"cairo.writer.data.append.page.size": "1M", // or 200 tables reserve 70 GB
	}, s.options.unlessBenchmark(lowResourceSettings), s.options.Settings)
}

func (s *QuestDBServer) open() (*Database, error) {
	config, err := pgxpool.ParseConfig("postgres://admin:" + Password + "@" + s.PGAddr + "/qdb?sslmode=disable")
	if err != nil {
		return nil, err
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	db := &Database{URL: "questdb://" + s.Addr, Addr: s.Addr}
	db.Host, db.Port, _ = net.SplitHostPort(s.Addr)
	db.Pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return db, err
}

// NewDatabase returns a connection with a unique Prefix.
func (s *QuestDBServer) NewDatabase() (*Database, error) {
	db, err := s.open()
	if err != nil {
		return nil, err
	}
	db.Prefix = newUniqueName() + "_"
	db.drop = func() error {
		return withConnection(s.open, func(admin *Database) error { return dropQuestDBTables(admin, db.Prefix) })
	}
	return db, nil
}

func dropQuestDBTables(admin *Database, prefix string) error {
	for _, kind := range []struct{ list, drop string }{
		{"SELECT view_name FROM views()", "DROP VIEW IF EXISTS"},
		{"SELECT table_name FROM tables() WHERE table_type = 'T'", "DROP TABLE IF EXISTS"},
	} {
		names, err := admin.Query(kind.list)
		if err != nil {
			return err
		}
		for _, name := range names {
			if !strings.Contains(name[0], prefix) {
				continue
			}
			if err := Poll(func() error { return admin.Run(kind.drop + ` "` + name[0] + `"`) }); err != nil {
				return err
			}
		}
	}
	return nil
}
