package check

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
	"github.com/walclock/walclock/internal/pgclient"
)

const (
	connectTimeout = 15 * time.Second
	// queryTimeout bounds a connection attempt and the queries on that connection.
	queryTimeout = 2 * connectTimeout
	// KafkaTimeout bounds a series of Kafka requests.
	KafkaTimeout = time.Minute
)

// ConnectKafka returns a client to which a broker has responded, or nil and an error.
func ConnectKafka(ctx context.Context, options []kgo.Opt) (*kgo.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := kafkaclient.NewClient(options)
	if err != nil {
		return nil, err
	}
	err = client.Ping(ctx)
	if err == nil {
		return client, nil
	}
	client.Close()
	if classified := kafkaclient.ClassifyError(err); errs.IsFatal(classified) {
		return nil, classified
	}
	const remedy = "check bootstrap.servers and security.protocol, and that the brokers are up"
	return nil, fmt.Errorf("cannot reach Kafka: %w. Remedy: %s", err, remedy)
}

func getSourceConfigFunc(capture *settings.Config) pgclient.ConfigFunc {
	return func() (*pgconn.Config, error) {
		if capture.ReloadConnection == nil {
			return capture.Connection.Config.Copy(), nil
		}
		reloaded, err := capture.ReloadConnection()
		if err != nil {
			return nil, err
		}
		return &reloaded.Config, nil
	}
}

// queryOnNewConnection returns the first row of query.
func queryOnNewConnection(ctx context.Context, getConfig pgclient.ConfigFunc, query string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := pgclient.Connect(ctx, getConfig)
	if err != nil {
		return nil, err
	}
	defer pgclient.Close(conn)
	return pgclient.QueryRow(ctx, conn, query)
}
