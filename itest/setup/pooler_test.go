package setup

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walclock/walclock/itest/servers"
)

// startMockServer starts a server that passes each client's startup message to serve, and returns db.URL with that
// server's address.
func startMockServer(
	t *testing.T, db *servers.Database, serve func(net.Conn, *pgproto3.Backend, *pgproto3.StartupMessage),
) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	servers.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				defer client.Close()
				backend := pgproto3.NewBackend(client, client)
				message, _ := backend.ReceiveStartupMessage()
				if _, ok := message.(*pgproto3.SSLRequest); ok {
					_, _ = client.Write([]byte("N"))
				} else if startup, ok := message.(*pgproto3.StartupMessage); ok {
					serve(client, backend, startup)
				}
			}()
		}
	}()
	return strings.Replace(db.URL, db.Addr, listener.Addr().String(), 1)
}

func TestCheck_ProxyDropsReplicationParameter(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	proxied := startMockServer(t, source, func(client net.Conn, _ *pgproto3.Backend, startup *pgproto3.StartupMessage) {
		server, err := net.Dial("tcp", source.Addr)
		if err != nil {
			return
		}
		defer server.Close()
		delete(startup.Parameters, "replication")
		data, _ := startup.Encode(nil)
		_, _ = server.Write(data)
		go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
		_, _ = io.Copy(server, client)
	})
	assertFindings(t, getCheckErrors(t, proxied, servers.NewTargetPostgresDatabase(t).URL),
		"source: [REPLICATION_THROUGH_POOLER]")
}

func TestCheck_SharedSessionPoolerIsRejectedAndUnmodified(t *testing.T) {
	t.Parallel()
	pooled := newSource(t)
	direct := newSource(t)
	sharedConn, err := pgconn.Connect(t.Context(), pooled.URL)
	servers.Must(t, err)
	defer sharedConn.Close(context.Background())
	var sessionMutex sync.Mutex
	execShared := func(sql string) ([]*pgconn.Result, error) {
		sessionMutex.Lock()
		defer sessionMutex.Unlock()
		return sharedConn.Exec(context.Background(), sql).ReadAll()
	}
	pooler := startMockServer(t, pooled, func(_ net.Conn, client *pgproto3.Backend, _ *pgproto3.StartupMessage) {
		client.Send(&pgproto3.AuthenticationOk{})
		client.Send(&pgproto3.ParameterStatus{
			Name: "server_version", Value: sharedConn.ParameterStatus("server_version"),
		})
		client.Send(&pgproto3.BackendKeyData{ProcessID: 1, SecretKey: []byte("1234")})
		for {
			client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
			_ = client.Flush()
			message, _ := client.Receive()
			query, ok := message.(*pgproto3.Query)
			if !ok {
				return
			}
			if results, err := execShared(query.String); err == nil && len(results[0].Rows) > 0 {
				client.Send(&pgproto3.RowDescription{
					Fields: make([]pgproto3.FieldDescription, len(results[0].Rows[0])),
				})
				client.Send(&pgproto3.DataRow{Values: results[0].Rows[0]})
			}
			client.Send(&pgproto3.CommandComplete{})
		}
	})
	assertFindings(t, getCheckErrors(t, pooler, direct.URL), "source: [CONNECTION_POOLER] the source")
	assertOutputContains(t, runWalclock(t, 1, "replicate", direct.URL, pooler), "[CONNECTION_POOLER] the target")
	changed, err := execShared("SELECT name FROM pg_settings WHERE source = 'session'")
	servers.Must(t, err)
	assertEqual(t, len(changed[0].Rows), "0")
}
