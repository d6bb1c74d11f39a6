package servers

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Proxy forwards TCP connections to a server, and injects network faults on demand. A Kafka client bypasses it
// unless the broker's advertised.listeners names the proxy, or it is from NewKafkaProxy.
type Proxy struct {
	Addr, Host, Port string

	// addressRewrites maps broker addresses to proxy addresses, in Kafka's wire format. It is nil for other servers.
	addressRewrites map[string]string

	mu           sync.Mutex
	resumed      *sync.Cond
	state        proxyState
	conns        map[*proxyConn]bool
	pendingFault *responseFault
}

type proxyState int

const (
	proxyForwarding proxyState = iota
	proxyStalled
	proxyDisconnected
)

// proxyConn is one connection through the proxy.
type proxyConn struct {
	client, upstream net.Conn
	isBlackholed     bool
	responseFault    *responseFault // if set, the next response is dropped
}

type responseFault struct {
	matches func(request []byte) bool
	dropped chan struct{}
}

// NewProxy starts a proxy to target (host:port) that lasts until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := newProxy(t)
	p.Addr = p.listen(t, target)
	p.Host, p.Port, _ = net.SplitHostPort(p.Addr)
	return p
}

// NewKafkaProxy starts one proxy to all the nodes, which replaces their addresses in responses with its own.
func NewKafkaProxy(t testing.TB, cluster KafkaCluster) *Proxy {
	t.Helper()
	p := newProxy(t)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addressRewrites = map[string]string{}
	var addrs []string
	for _, node := range cluster {
		addr := p.listen(t, node.Addr)
		p.addressRewrites[encodeKafkaAddress(node.Addr)] = encodeKafkaAddress(addr)
		addrs = append(addrs, addr)
	}
	p.Addr = strings.Join(addrs, ",")
	return p
}

func encodeKafkaAddress(addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.ParseUint(port, 10, 16)
	return string(binary.BigEndian.AppendUint32([]byte(host), uint32(number)))
}

func newProxy(t testing.TB) *Proxy {
	p := &Proxy{conns: map[*proxyConn]bool{}}
	p.resumed = sync.NewCond(&p.mu)
	t.Cleanup(p.Disconnect)
	return p
}

func (p *Proxy) listen(t testing.TB, target string) string {
	listener, err := net.Listen("tcp", loopback+":0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return listener.Addr().String()
}

// Disconnect closes every connection, and each new one until Resume.
func (p *Proxy) Disconnect() { p.setState(proxyDisconnected) }

// Stall keeps connections open but forwards nothing, not even a close, until Resume. No byte is lost.
func (p *Proxy) Stall() { p.setState(proxyStalled) }

// Resume undoes Disconnect or Stall.
func (p *Proxy) Resume() { p.setState(proxyForwarding) }

// Blackhole stalls the connections that are open now until Disconnect, like a firewall that has dropped their state.
// New connections are forwarded.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.conns {
		l.isBlackholed = true
	}
}

// DropResponse lets the next request that matches reach the server, and closes the connection instead of forwarding the
// response. The channel is closed when that has happened.
func (p *Proxy) DropResponse(matches func(request []byte) bool) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pendingFault = &responseFault{matches, make(chan struct{})}
	return p.pendingFault.dropped
}

func (p *Proxy) setState(state proxyState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
	if state == proxyDisconnected {
		for l := range p.conns {
			p.closeConn(l)
		}
	}
	p.resumed.Broadcast()
}

func (p *Proxy) closeConn(l *proxyConn) {
	delete(p.conns, l)
	_ = l.client.Close()
	_ = l.upstream.Close()
	if l.responseFault != nil {
		close(l.responseFault.dropped)
		l.responseFault = nil
	}
	p.resumed.Broadcast()
}

func (p *Proxy) serve(client net.Conn, target string) {
	upstream, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &proxyConn{client: client, upstream: upstream}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == proxyDisconnected {
		p.closeConn(l)
		return
	}
	p.conns[l] = true
	go p.forward(l, upstream, client)
	go p.forward(l, client, upstream)
}

func (p *Proxy) forward(l *proxyConn, to, from net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		data, readErr := p.read(from, buffer)
		if !p.waitUntilForwardable(l, data, from == l.client) {
			break
		}
		if _, err := to.Write(data); err != nil || readErr != nil {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeConn(l)
}

// read returns what has arrived, or for Kafka one whole message.
func (p *Proxy) read(from net.Conn, buffer []byte) ([]byte, error) {
	if p.addressRewrites == nil {
		n, err := from.Read(buffer)
		return buffer[:n], err
	}
	if _, err := io.ReadFull(from, buffer[:4]); err != nil {
		return nil, err
	}
	message := append(buffer[:4], make([]byte, binary.BigEndian.Uint32(buffer))...)
	if _, err := io.ReadFull(from, message[4:]); err != nil {
		return nil, err
	}
	for brokerAddress, proxyAddress := range p.addressRewrites {
		if bytes.Contains(message, []byte(brokerAddress)) {
			message = bytes.ReplaceAll(message, []byte(brokerAddress), []byte(proxyAddress))
		}
	}
	return message, nil
}

// waitUntilForwardable waits until data may be forwarded, and reports false if it never will.
func (p *Proxy) waitUntilForwardable(l *proxyConn, data []byte, isRequest bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.conns[l] && (p.state == proxyStalled || l.isBlackholed) {
		p.resumed.Wait()
	}
	if isRequest && p.conns[l] && l.responseFault == nil && p.pendingFault != nil && p.pendingFault.matches(data) {
		l.responseFault = p.pendingFault
		p.pendingFault = nil
	}
	return p.conns[l] && (isRequest || l.responseFault == nil)
}
