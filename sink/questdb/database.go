// Package questdb is the QuestDB target, over HTTP.
//
// QuestDB cannot delete a row and has no transaction across tables. A table therefore stores every change, and a view
// selects the current rows.
//
// Invariants:
//   - Writes are idempotent: a table deduplicates on the event's source and position.
//   - A checkpoint is stored only after the WAL of each table written before it has been applied.
//   - A session verifies its epoch and the tables' IDs before each write and commit.
package questdb

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/walclock/walclock/sink/driver"
)

// Database is a QuestDB server, and the mapping of records to its tables.
type Database struct {
	// Addrs are the HTTP addresses, as host:port. The first that responds is used.
	Addrs []string
	// TLS is nil for plain HTTP.
	TLS                       *tls.Config
	Username, Password, Token string
	// GetCredentials, if set, returns the current password and token.
	GetCredentials func() (password, token string)
	// Timeout is the timeout of a ping. Zero means ten seconds.
	Timeout time.Duration

	// Symbols names the columns that are created as SYMBOL, and Doubles the schemaless integers created as DOUBLE.
	Symbols, Doubles []string
	Timestamps       TimestampConfig
	Plain            Plain
}

const (
	maxNameBytes   = 127
	defaultTimeout = 10 * time.Second
)

// Traits implements [driver.Database].
func (*Database) Traits() driver.Traits {
	return driver.Traits{Product: "QuestDB", AppendOnly: true, MaxNameBytes: maxNameBytes - len(viewSuffix)}
}

// tableSet holds tables by name.
type tableSet map[string]*driver.TimeSeriesTable

// Connect implements [driver.Database]. Sessions share no connections, because a connection that has written to a table
// silently loses its next write after that table is recreated.
func (db *Database) Connect(ctx context.Context, cfg driver.Config) (*driver.Session, error) {
	var connectErrors []error
	for _, addr := range db.Addrs {
		c := newClient(db, addr)
		err := c.checkServer(ctx)
		if err == nil {
			return newSession(db, cfg, c), nil
		}
		c.closeConnections()
		connectErrors = append(connectErrors, err)
	}
	return nil, errors.Join(connectErrors...)
}

// newSession wires the components of a session, which share c.
func newSession(db *Database, cfg driver.Config, c *client) *driver.Session {
	unapplied := tableSet{}
	owner := &ownership{client: c, connector: cfg.Name}
	metadata := &metadataBuffer{client: c}
	views := &viewManager{client: c, queriesByTable: map[string]string{}}
	schema := &schemaEditor{
		client: c, connector: cfg.Name, owner: owner, metadata: metadata, diskUsage: diskUsageEstimator{client: c},
		symbols: db.Symbols, doubles: db.Doubles,
	}
	state := &stateStore{
		client: c, connector: cfg.Name, owner: owner, metadata: metadata, schema: schema, views: views,
		unapplied: unapplied,
	}
	writer := &rowWriter{
		client:              c,
		owner:               owner,
		metadata:            metadata,
		views:               views,
		unapplied:           unapplied,
		pipeline:            requestPipeline{client: c},
		timestamps:          &db.Timestamps,
		nullUnrepresentable: cfg.NullUnrepresentable,
		serial:              time.Now().UnixNano(),
	}
	return &driver.Session{
		State:     state,
		Schema:    schema,
		Writer:    writer,
		Snapshots: &snapshotReconciler{client: c, writer: writer, unapplied: unapplied},
		Rewinder:  &rewinder{client: c, views: views, unapplied: unapplied},
		Eraser: &columnEraser{
			client: c, owner: owner, metadata: metadata, schema: schema, writer: writer,
			timestampFields: db.Timestamps.Fields,
		},
		Reader:    &rowReader{client: c},
		DryRunner: &dryRunner{client: c, schema: schema, views: views},
		Resources: &resourceRemover{client: c, connector: cfg.Name, owner: owner, metadata: metadata, state: state},
		Close:     c.closeConnections,
	}
}
