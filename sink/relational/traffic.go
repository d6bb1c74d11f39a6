package relational

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
)

// Traffic counts the bytes that pass over a connection's socket.
type Traffic struct {
	// totalBytes counts both directions. unansweredBytes counts those sent since the last byte was received.
	totalBytes, unansweredBytes atomic.Int64
}

type socketDialer = func(ctx context.Context, network, address string) (net.Conn, error)

// WrapDialer returns a dialer whose sockets add to t.
func (t *Traffic) WrapDialer(dial socketDialer) socketDialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &meteredSocket{Conn: conn, traffic: t}, nil
	}
}

type meteredSocket struct {
	net.Conn
	traffic *Traffic
}

func (m *meteredSocket) Read(buffer []byte) (int, error) {
	n, err := m.Conn.Read(buffer)
	if n > 0 {
		m.traffic.totalBytes.Add(int64(n))
		m.traffic.unansweredBytes.Store(0)
	}
	return n, err
}

// Write writes data in chunks, so that the counters show progress during a large value.
func (m *meteredSocket) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, bytesPerProbe) {
		m.traffic.unansweredBytes.Add(int64(len(chunk)))
		n, err := m.Conn.Write(chunk)
		m.traffic.totalBytes.Add(int64(n))
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
