package pgoutput

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// A pause lasts as long as the server takes to send burstBytes. Only Linux's loopback is known to buffer that
	// much without blocking the server, which would lower the measured rate, so elsewhere the pause is short.
	burstBytes       = 3 << 19
	maxLoopbackPause = 60 * time.Millisecond
	maxNetworkPause  = 10 * time.Millisecond
	// drainedReadCount short reads in a row show that the server has no data queued. A single one may be due to a
	// closed TCP window.
	drainedReadCount = 3
	// loopbackReceiveBytes is the receive buffer for a source on this host, where the server does the work of both
	// ends for each packet. While so small a buffer is full, messages coalesce into large packets, which saves a
	// third of the server's CPU. Across a network the window must stay large enough for the round-trip time.
	loopbackReceiveBytes = 128 << 10
)

// pacedSocket makes large reads, also under TLS. The server sends each message separately, and both sides pay for
// each packet. In a backlog the socket therefore pauses whenever it has drained the server, so that packets grow.
type pacedSocket struct {
	net.Conn
	reader         *bufio.Reader
	maxPause       time.Duration
	isPaced        bool
	shortReadCount int // consecutive
	// bytesSincePause counts the bytes that have been read since pausedAt.
	bytesSincePause int
	pausedAt        time.Time
}

// WithReplication is an option of [sourcedb.Dialer.Connect] that opens a logical replication connection.
func WithReplication(config *pgx.ConnConfig) {
	config.RuntimeParams["replication"] = "database"
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return newPacedSocket(conn), nil
	}
}

func newPacedSocket(conn net.Conn) *pacedSocket {
	socket := &pacedSocket{Conn: conn, reader: bufio.NewReaderSize(conn, readBufferBytes/2)}
	peer, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	switch {
	case !isTCP: // a Unix socket buffers too few messages for a pause
	case peer.IP.IsLoopback() && runtime.GOOS == "linux":
		_ = conn.(*net.TCPConn).SetReadBuffer(loopbackReceiveBytes) // only throughput depends on it
		socket.maxPause = maxLoopbackPause
	default:
		socket.maxPause = maxNetworkPause
	}
	return socket
}

// getPacedSocket returns the socket of a connection that was opened with [WithReplication].
func getPacedSocket(conn net.Conn) *pacedSocket {
	if tlsConn, ok := conn.(*tls.Conn); ok {
		conn = tlsConn.NetConn()
	}
	return conn.(*pacedSocket)
}

func (s *pacedSocket) Read(buffer []byte) (int, error) {
	if s.reader.Buffered() > 0 {
		return s.reader.Read(buffer)
	}
	if s.isPaced && s.shortReadCount >= drainedReadCount {
		s.pause()
	}
	n, err := s.reader.Read(buffer)
	receivedBytes := n + s.reader.Buffered()
	s.bytesSincePause += receivedBytes
	if receivedBytes < loopbackReceiveBytes/2 {
		s.shortReadCount++
	} else {
		s.shortReadCount = 0
	}
	return n, err
}

func (s *pacedSocket) pause() {
	elapsed := min(time.Since(s.pausedAt), time.Second)
	duration := min(elapsed*burstBytes/time.Duration(s.bytesSincePause+1), s.maxPause)
	s.shortReadCount = 0
	s.pausedAt = time.Now()
	s.bytesSincePause = 0
	time.Sleep(duration)
}
