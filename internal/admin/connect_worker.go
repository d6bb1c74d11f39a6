package admin

import (
	"context"
	"net/http"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/daemon"
	"github.com/walclock/walclock/internal/kafkaclient"
	"github.com/walclock/walclock/internal/secret"
)

const clusterIDTimeout = 3 * time.Second

// workerAPI serves the endpoints that describe the worker.
type workerAPI struct {
	kafkaOptions []kgo.Opt
	registry     *daemon.Registry
	// clusterID is nil until a broker has responded.
	clusterID atomic.Pointer[string]
}

type serverInfo struct {
	Commit         string `json:"commit"`
	KafkaClusterID string `json:"kafka_cluster_id"`
	Version        string `json:"version"`
}

type workerHealth struct {
	Message string `json:"message"`
	Status  string `json:"status"`
}

func (a *workerAPI) serveRoot(w http.ResponseWriter, r *http.Request) {
	// Java's HttpURLConnection also accepts text/html, but not XHTML.
	if strings.Contains(r.Header.Get("Accept"), "application/xhtml+xml") {
		http.Redirect(w, r, "/ui/", http.StatusFound)
		return
	}
	info := serverInfo{Commit: "unknown", KafkaClusterID: a.getKafkaClusterID(r.Context()), Version: connectVersion}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Commit = "walclock " + build.Main.Version
	}
	writeJSON(w, http.StatusOK, info)
}

// getKafkaClusterID returns "" while no broker responds, since a worker may need none.
func (a *workerAPI) getKafkaClusterID(ctx context.Context) string {
	if cached := a.clusterID.Load(); cached != nil {
		return *cached
	}
	client, err := kafkaclient.NewClient(a.kafkaOptions, kgo.RequestRetries(0))
	if err != nil {
		return ""
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, clusterIDTimeout)
	defer cancel()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil || metadata.Cluster == "" {
		return ""
	}
	a.clusterID.Store(&metadata.Cluster)
	return metadata.Cluster
}

func (a *workerAPI) getHealth(r *http.Request) (int, any, error) {
	if _, err := a.registry.ListConnectors(r.Context()); err != nil {
		return http.StatusServiceUnavailable, workerHealth{Status: "starting", Message: secret.Mask(err.Error())}, nil
	}
	const message = "Worker has completed startup and is ready to handle requests."
	return http.StatusOK, workerHealth{Status: "healthy", Message: message}, nil
}
