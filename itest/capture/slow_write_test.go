package capture

import (
	"bytes"
	"context"
	"net"
	"testing"
	"time"

	"github.com/walclock/walclock/cdc/settings"
)

// slowWriteConn delays the return of Write until after the server has responded, as on an overloaded machine.
type slowWriteConn struct{ net.Conn }

func (c slowWriteConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	time.Sleep(getDelay(data))
	return n, err
}

// RemoteAddr hides that the connection is TCP, whose socket options the source would set.
func (c slowWriteConn) RemoteAddr() net.Addr { return struct{ net.Addr }{c.Conn.RemoteAddr()} }

// getDelay returns a time long enough for pgconn to start its background reader, except for the query of a ping.
func getDelay(data []byte) time.Duration {
	if bytes.Contains(data, []byte("ping")) {
		return 0
	}
	return 30 * time.Millisecond
}

func TestStream_SlowWritesLoseNoMessage(t *testing.T) {
	f := newFixture(t, "CREATE TABLE items (id int PRIMARY KEY)")
	f.start()
	f.stop()
	f.exec("INSERT INTO items VALUES (1)", "INSERT INTO items VALUES (2)")
	f.modifyConfig = func(config *settings.Config) {
		config.ReloadConnection = nil
		config.Connection.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return slowWriteConn{conn}, err
		}
	}
	f.start()
	f.exec("INSERT INTO items VALUES (3)")
	f.waitUntilTableMatches("items")
}
