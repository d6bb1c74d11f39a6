//go:build long

package sinks

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// connectThroughProxy connects the sink to its target through a proxy.
func (s *sqlFixture) connectThroughProxy() *servers.Proxy {
	proxy := servers.NewProxy(s.t, s.db.Addr)
	s.keys["connection.url"] = strings.Replace(s.db.URL, s.db.Addr, proxy.Addr, 1)
	return proxy
}

func TestUnresponsiveTarget_IsRetryable(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		t.Parallel()
		proxy := s.connectThroughProxy()
		live := s.startSink()
		proxy.Stall()
		live.deliverLastBatch(s.addBatch(notes.insert("1", "a", "x")))
		if err := <-live.done; err == nil || errs.IsFatal(err) {
			t.Fatalf("actual %v, expected a retryable error", err)
		}
	})
}

func TestHalfOpenConnection_TimesOut(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		t.Parallel()
		proxy := s.connectThroughProxy()
		live := s.startSink()
		proxy.Blackhole()
		live.deliverLastBatch(s.addBatch(notes.insert("1", "a", "x")))
		select {
		case err := <-live.done:
			if err == nil || errs.IsFatal(err) {
				t.Fatalf("actual %v, expected a retryable error", err)
			}
		case <-time.After(25 * time.Second):
			t.Fatal("the sink is still blocked")
		}
	})
}

func TestSlowStatement_IsNotCanceled(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		t.Parallel()
		s.execSQL(s.chooseByProduct(
			`CREATE TABLE notes (id int PRIMARY KEY, title text, body text CHECK (pg_sleep(25) IS NOT NULL))`,
			`CREATE TABLE notes (id int PRIMARY KEY, title text, body text);
			CREATE TRIGGER slow BEFORE INSERT ON notes FOR EACH ROW SET @slept = SLEEP(25)`))
		s.addBatch(notes.insert("1", "a", "x"))
		servers.Must(t, s.applySource(t.Context(), s.deliverBatches))
		s.assertRows("SELECT id FROM notes", "1")
	})
}

// The row fits the sockets' buffers at once, and the server sees no statement until all of it has arrived.
func TestSlowLink_UploadIsNotCanceled(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		t.Parallel()
		s.keys["connection.url"] = strings.Replace(s.db.URL, s.db.Addr, startThrottledProxy(t, s.db.Addr), 1)
		s.addBatch(notes.insert("1", "a", strings.Repeat("x", 2<<20)))
		servers.Must(t, s.applySource(t.Context(), s.deliverBatches))
		s.assertRows("SELECT id FROM notes", "1")
	})
}

// startThrottledProxy returns an address that forwards each connection at 80 kB/s to the server.
func startThrottledProxy(t *testing.T, server string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	servers.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	forward := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() { _, _ = io.Copy(client, upstream) }()
		for buffer := make([]byte, 8<<10); err == nil; {
			var n int
			n, err = client.Read(buffer)
			if err == nil {
				time.Sleep(time.Duration(n) * time.Second / 80_000)
				_, err = upstream.Write(buffer[:n])
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return listener.Addr().String()
}
