package sinks

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
)

// applyWithInterruption runs the script's last two batches in one session, and calls between once the first is durable.
func (q *questDBFixture) applyWithInterruption(between func(), entryNames ...string) error {
	return q.applySource(func(ctx context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		first := q.buildBatch(len(q.batches) - 2)
		durable := make(chan struct{})
		first.OnDurable = func() { close(durable) }
		if err := deliver(first); err != nil {
			return err
		}
		select {
		case <-durable:
		case <-ctx.Done():
			return ctx.Err()
		}
		between()
		return deliver(q.buildBatch(len(q.batches) - 1))
	}, entryNames...)
}

func (q *questDBFixture) claimCheckpoint(entryNames ...string) (stored envelope.Checkpoint) {
	servers.Must(q.t, q.applySource(func(_ context.Context, from envelope.Checkpoint, _ envelope.DeliverFunc) error {
		stored = from
		return nil
	}, entryNames...))
	return stored
}

// startFilteringProxy starts a proxy to QuestDB that forwards the requests for which filterRequest returns true.
func (q *questDBFixture) startFilteringProxy(
	start func(http.Handler) *httptest.Server, filterRequest func(http.ResponseWriter, *http.Request) bool,
) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: q.db.Addr})
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if filterRequest(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	q.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// applyExternalRecords adds a batch of an external producer's records on the topic "events", given as alternating keys
// and values. Their timestamps are one second apart.
func (q *questDBFixture) applyExternalRecords(formats converter.Formats, keysAndValues ...string) error {
	if q.keys["table"] == q.db.Prefix+"${source.table}" {
		q.keys["table"] = q.db.Prefix + "${topic}"
	}
	decoder := wire.NewDecoder(formats)
	arena := new(envelope.Arena)
	for i := 0; i < len(keysAndValues); i += 2 {
		in := &kgo.Record{
			Topic:     "events",
			Offset:    int64(len(q.records)),
			Timestamp: scriptStart.Add(time.Duration(len(q.records)) * time.Second),
		}
		in.Key = append(in.Key, keysAndValues[i]...)
		in.Value = append(in.Value, keysAndValues[i+1]...)
		var r envelope.Record
		servers.Must(q.t, decoder.Decode(q.t.Context(), in, &r, arena))
		q.records = append(q.records, r)
	}
	return q.tryApplyBatch()
}

func (q *questDBFixture) replaceItemsTable() {
	q.execSQL("DROP TABLE @items", "CREATE TABLE @items (id LONG, ts TIMESTAMP) TIMESTAMP(ts) PARTITION BY DAY WAL")
}

// questDBFixture is a QuestDB target with a scripted sink. In its SQL, @ stands for the prefix of its tables.
type questDBFixture struct {
	script
	t    *testing.T
	db   *servers.Database
	keys settings
}

func newQuestDBFixture(t *testing.T) *questDBFixture {
	t.Parallel()
	return newQuestDBFixtureOn(t, servers.NewQuestDBDatabase(t))
}

func startPrivateQuestDB(t testing.TB, options servers.Options) *servers.Database {
	server, err := servers.StartQuestDB(options)
	servers.Must(t, err)
	t.Cleanup(func() { server.Close() })
	db, err := server.NewDatabase()
	servers.Must(t, err)
	t.Cleanup(db.Pool.Close)
	return db
}

func newQuestDBFixtureOn(t *testing.T, db *servers.Database) *questDBFixture {
	return &questDBFixture{
		t:    t,
		db:   db,
		keys: settings{"client.conf.string": "http::addr=" + db.Addr + ";", "table": db.Prefix + "${source.table}"},
	}
}

func (q *questDBFixture) parseConfig() (sink.Config, driver.Database) {
	q.t.Helper()
	keys := config.NewKeys(q.keys)
	cfg, db := connectors.ParseQuestDBSink(keys)
	servers.Must(q.t, keys.Err())
	cfg.Name = q.db.Prefix + "sink"
	return cfg, db
}

func (q *questDBFixture) applySource(source envelope.Source, entryNames ...string) error {
	cfg, db := q.parseConfig()
	return sink.Apply(q.t.Context(), cfg, db, source, entryNames...)
}

// tryApplyBatch adds a batch, and runs a new sink to the end of the script.
func (q *questDBFixture) tryApplyBatch(batch ...events) error {
	q.addBatch(batch...)
	return q.applySource(q.deliverBatches)
}

func (q *questDBFixture) applyBatch(batch ...events) {
	q.t.Helper()
	servers.Must(q.t, q.tryApplyBatch(batch...))
}

// replayScript applies the whole script again, as if no checkpoint had been stored.
func (q *questDBFixture) replayScript() {
	q.t.Helper()
	servers.Must(q.t,
		q.applySource(func(ctx context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
			return q.deliverBatches(ctx, nil, deliver)
		}))
}

func (q *questDBFixture) execSQL(statements ...string) {
	q.t.Helper()
	for _, statement := range statements {
		q.db.Exec(q.t, strings.ReplaceAll(statement, "@", q.db.Prefix))
	}
}

// assertRows does not wait, since a sink that has returned has made its rows visible.
func (q *questDBFixture) assertRows(query string, expected ...string) {
	q.t.Helper()
	if diff := cmp.Diff(expected,
		formatRows(q.db.QueryRows(q.t, strings.ReplaceAll(query, "@", q.db.Prefix)))); diff != "" {
		q.t.Fatalf("%s (-expected +actual):\n%s", query, diff)
	}
}

func (q *questDBFixture) assertColumns(table, expected string) {
	q.t.Helper()
	q.assertRows(`SELECT string_agg("column" || ' ' || type, ',') FROM table_columns('@`+table+
		`') WHERE NOT starts_with("column", '_')`, expected)
}
