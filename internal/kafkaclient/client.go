// Package kafkaclient constructs Kafka clients, classifies their errors, lists offsets and reads compacted topics.
//
// It is a leaf that any package may import. An error is retryable unless [ClassifyError] makes it fatal.
package kafkaclient

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
)

// TransactionTimeout is the transaction.timeout.ms of walclock's transactional producers.
const TransactionTimeout = 40 * time.Second

// NewClient returns a client that has not connected yet. overrides take precedence over options.
func NewClient(options []kgo.Opt, overrides ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(slices.Concat(options, overrides)...)
	if err != nil {
		return nil, errs.KafkaConfigInvalid.Errorf("invalid Kafka client settings: %w", err).
			WithRemedy("correct bootstrap.servers, or the producer.*, consumer.* or admin.* key that the error names")
	}
	return client, nil
}

// NewRetryingClient is [NewClient] for a running connector. It also retries a connection that is closed before the
// first response: behind a proxy, a broker that is down cannot be distinguished from one that requires TLS.
func NewRetryingClient(options []kgo.Opt, overrides ...kgo.Opt) (*kgo.Client, error) {
	return NewClient(slices.Concat(options, overrides), kgo.AlwaysRetryEOF())
}
