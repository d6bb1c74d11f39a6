package sinks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
)

func assertRetryableError(t *testing.T, err error, substrings string) {
	t.Helper()
	if err == nil || errs.IsFatal(err) || !strings.Contains(err.Error(), substrings) {
		t.Fatalf("actual %v, expected a retryable error with %q", err, substrings)
	}
}

func TestQuestDB_CheckpointWaitsForSuspendedTable(t *testing.T) {
	t.Parallel()
	// dev.mode.enabled allows SUSPEND WAL.
	db := startPrivateQuestDB(t, servers.Options{Settings: settings{"dev.mode.enabled": "true"}})
	q := newQuestDBFixtureOn(t, db)
	items := newScriptTable("items", "id int8 key")
	q.addBatch(items.insert("1")).addBatch(items.insert("2"))
	assertRetryableError(t,
		q.applyWithInterruption(func() { q.execSQL("ALTER TABLE @items SUSPEND WAL WITH 28, 'no space'") }),
		"disk is full")
	if next := q.claimCheckpoint()["next"]; next != "1" {
		t.Fatalf("the checkpoint entry is %q, expected 1", next)
	}
	assertRetryableError(t, q.tryApplyBatch(), q.db.Prefix+"items")
	assertRetryableError(t, q.tryApplyBatch(), "RESUME WAL")
	q.execSQL("ALTER TABLE @items RESUME WAL")
	q.applyBatch()
	q.assertRows("SELECT id FROM @items", "1", "2")

	// Only a private server can be given metadata tables of a later version.
	q.execSQL("INSERT INTO walclock_version VALUES (99, 0)")
	assertFatalError(t, q.tryApplyBatch(), string(errs.FormatTooNew), "99")
}

func TestQuestDB_FencesPreviousOwner(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key")
	q.addBatch(items.insert("1")).addBatch(items.insert("2"))
	assertFatalError(t, q.applyWithInterruption(func() { q.claimCheckpoint() }), "another process")
	if err := q.applyWithInterruption(func() { q.claimCheckpoint("next") }, "next",
		"more"); !errors.Is(err, driver.ErrFenced) {
		t.Fatalf("actual %v, expected ErrFenced", err)
	}
	q.assertRows("SELECT id FROM @items", "1")
	servers.Must(t, q.applyWithInterruption(func() { q.claimCheckpoint("other") }, "next"))
	q.assertRows("SELECT id FROM @items", "1", "2")
}

func TestQuestDB_StoresEveryValueOrFails(t *testing.T) {
	q := newQuestDBFixture(t)
	values := newScriptTable("v", "id int2 key", "n int4", "b bool", "f float4", "d numeric", "at timestamp",
		"day date",
		"t text", "l int8", "u uuid")
	q.applyBatch(values.insert("-32768", "-2147483648", null, "0.1", "-0.000000000000000000000000000001",
		"0001-01-01 00:00:00.000001", "1969-12-31", "", null, null))
	q.assertRows(`SELECT id, n, b, f, d, "at"::long, day::long, t FROM @v_current`,
		"-32768|-2147483648|"+null+"|0.1|-0.000000000000000000000000000001|-62135596799999999|-86400000000|")

	var rejected []string
	q.deadLetter = func(_ context.Context, _ envelope.Coordinates, _ envelope.Stage, err error) error {
		fatalErr, _ := errors.AsType[*errs.FatalError](err)
		rejected = append(rejected, fatalErr.Column)
		return nil
	}
	row := func(id, column int, value string) events {
		texts := strings.Fields(fmt.Sprint(id, strings.Repeat(" "+null, 9)))
		texts[column] = value
		return values.insert(texts...)
	}
	unrepresentable := []events{
		row(1, 3, "NaN"), row(2, 3, "-Infinity"), row(3, 4, "NaN"), row(4, 4, "0."+strings.Repeat("1", 31)),
		row(5, 5, "infinity"),
		row(6, 5, "294276-01-01 00:00:00"), row(7, 1, "7"), row(8, 6, "-infinity"), row(9, 8, "-9223372036854775808"),
		row(10, 9, "80000000-0000-0000-8000-000000000000"),
	}
	q.applyBatch(unrepresentable...)
	actual := strings.Join(rejected, " ")
	expected := "f f d d at at day l u"
	if actual != expected {
		t.Fatalf("rejected %s, expected %s", actual, expected)
	}
	q.assertRows("SELECT id FROM @v_current WHERE id > 0", "7")

	q.keys["walclock.unrepresentable"] = "null"
	q.applyBatch(unrepresentable...)
	q.assertRows("SELECT count(), count(f), count(l), count(u) FROM @v_current WHERE id > 0", "10|0|0|0")
}

func TestQuestDB_UnrepresentableDesignatedTimestampFails(t *testing.T) {
	for _, value := range []string{null, "1969-12-31 23:59:59+00", "infinity"} {
		t.Run(value, func(t *testing.T) {
			q := newQuestDBFixture(t)
			q.keys["timestamp.field.name"] = "made"
			assertFatalError(t,
				q.tryApplyBatch(newScriptTable("t", "id int4 key", "made timestamptz").insert("1", value)),
				"column made",
				string(errs.QuestDBDesignatedTimestampInvalid))
		})
	}
}

func TestQuestDB_RejectedRowIsIsolated(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key", "ref text")
	q.execSQL("CREATE TABLE @items (id LONG, ref UUID, ts TIMESTAMP) TIMESTAMP(ts) PARTITION BY DAY WAL")
	assertFatalError(t, q.tryApplyBatch(items.insert("1", null), items.insert("2", "secret"), items.insert("3", null)),
		"column ref",
		"offset 1")
}

func TestQuestDB_ResumesInterruptedAlteration(t *testing.T) {
	for failing := range int32(12) {
		t.Run(fmt.Sprint(failing), func(t *testing.T) {
			q := newQuestDBFixture(t)
			q.applyBatch(newScriptTable("t", "id int2 key", "a text", "b text").insert("1", "a", "b"))
			var steps atomic.Int32
			q.keys["client.conf.string"] = "http::addr=" +
				q.startFilteringProxy(httptest.NewServer, func(w http.ResponseWriter, r *http.Request) bool {
					// Each statement is followed by a wait for the table, so it fails before and after each.
					sql := r.FormValue("query")
					if (strings.HasPrefix(sql, "ALTER") ||
						steps.Load() > 0 && strings.Contains(sql, "wait_wal_table('"+q.db.Prefix)) &&
						steps.Add(1) == failing+1 {
						w.WriteHeader(http.StatusServiceUnavailable)
						return false
					}
					return true
				})
			assertRetryableError(t,
				q.tryApplyBatch(newScriptTable("t", "id int8 key", "b text", "a text", "c text").
					insert("2", "b2", "a2", "c2")),
				"503")
			q.applyBatch()
			q.assertRows("SELECT id, b, a, c FROM @t_current", "1|a|b|"+null, "2|b2|a2|c2")
		})
	}
}

func TestQuestDB_DistinguishesRetryableFromAuthErrors(t *testing.T) {
	q := newQuestDBFixture(t)
	check := func(conf string) error {
		q.keys["client.conf.string"] = conf
		cfg, db := q.parseConfig()
		return checkTarget(t, cfg, db)
	}
	proxy := servers.NewProxy(t, q.db.Addr)
	proxy.Stall()
	assertRetryableError(t, check("http::addr="+proxy.Addr+";request_timeout=100;"), proxy.Addr)
	proxy.Disconnect()
	assertRetryableError(t, check("http::addr="+proxy.Addr), proxy.Addr)
	servers.Must(t, check("http::addr="+proxy.Addr+";addr="+q.db.Addr))

	secure := "https::addr=" +
		q.startFilteringProxy(httptest.NewTLSServer, func(w http.ResponseWriter, r *http.Request) bool {
			user, password, _ := r.BasicAuth()
			allowed := user == "ann" && password == "secret;1" || r.Header.Get("Authorization") == "Bearer secret"
			if !allowed {
				w.WriteHeader(http.StatusUnauthorized)
			}
			return allowed
		})
	assertFatalError(t, check(secure+";token=secret;"), string(errs.QuestDBTLSFailed), "tls_roots")
	assertFatalError(t, check(secure+";tls_verify=unsafe_off;username=ann;password=secret;"),
		string(errs.QuestDBAccessDenied),
		"401")
	servers.Must(t, check(secure+";tls_verify=unsafe_off;username=ann;password=secret;;1;"))
	servers.Must(t, check(secure+";tls_verify=unsafe_off;token=secret;"))
}

func TestQuestDB_InvalidRowsInLargeBatchLoseNoOtherRow(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key", "ref text", "f float8", "note text")
	q.execSQL("CREATE TABLE @items (id LONG, ref UUID, ts TIMESTAMP) TIMESTAMP(ts) PARTITION BY DAY WAL")
	var rejected []int64
	q.deadLetter = func(_ context.Context, from envelope.Coordinates, _ envelope.Stage, _ error) error {
		rejected = append(rejected, int64(from.Offset))
		return nil
	}
	var rows []events
	for id := range 1000 {
		rows = append(rows, items.insert(fmt.Sprint(id), null, "1", strings.Repeat("x", 5000)))
	}
	rows[300] = items.insert("300", "no uuid", "1", "")
	rows[900] = items.insert("900", null, "NaN", "")
	q.applyBatch(rows...)
	q.assertRows("SELECT count(), count_distinct(id) FROM @items", "998|998")
	if actual := fmt.Sprint(rejected); actual != "[300 900]" {
		t.Fatalf("rejected the offsets %s", actual)
	}
}

func TestQuestDB_WarnsOnceOfPreallocatedDiskSpace(t *testing.T) {
	q := newQuestDBFixture(t)
	q.keys["client.conf.string"] = "http::addr=" +
		q.startFilteringProxy(httptest.NewServer, func(w http.ResponseWriter, r *http.Request) bool {
			queriesPageSize := strings.Contains(r.FormValue("query"), "SHOW PARAMETERS")
			if queriesPageSize {
				// a real server with this page size would fill the disk
				_, _ = w.Write([]byte(`{"dataset":[["512M"]]}`))
			}
			return !queriesPageSize
		})
	for _, name := range []string{"a", "b", "c", "d"} {
		q.addBatch(newScriptTable(name, "id int8 key").insert("1"))
	}
	var log strings.Builder
	cfg, db := q.parseConfig()
	servers.Must(t, sink.Apply(zerolog.New(&log).WithContext(t.Context()), cfg, db, q.deliverBatches))
	if strings.Count(log.String(), "append.page.size=1M") != 1 ||
		!strings.Contains(log.String(), "10 GB of disk for the first 3 tables") {
		t.Fatal(log.String())
	}
}
