// Package admin serves the worker's HTTP endpoints: Kafka Connect's REST API, health, status, metrics and the web page.
//
// Every request passes the access check, and secrets in configs and error messages are masked.
package admin

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/daemon"
)

// Serve listens on each of the worker's listeners, and serves until the returned server is closed.
func Serve(worker connectors.Worker, d *daemon.Daemon) (*http.Server, error) {
	mux := http.NewServeMux()
	registerMonitoring(mux, d.ListTrackers)
	mux.Handle("/", newConnectHandler(worker, d))
	server := &http.Server{
		Handler:           checkAccess(worker.Admin, mux),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(io.Discard, "", 0), // every port probe would write a line that is not JSON
	}
	for _, address := range worker.Listeners {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			_ = server.Close()
			return nil, fmt.Errorf("%w. Remedy: set listeners to a free address, such as http://127.0.0.1:8084", err)
		}
		if tlsConfig := worker.Admin.TLS[address]; tlsConfig != nil {
			listener = tls.NewListener(listener, tlsConfig)
		}
		go func() { _ = server.Serve(listener) }()
	}
	return server, nil
}
