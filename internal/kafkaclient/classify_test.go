package kafkaclient

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
)

func TestClassifyError_BrokerErrors(t *testing.T) {
	const retryable errs.Code = ""
	for expectedCode, causes := range map[errs.Code][]error{
		errs.KafkaAuthenticationFailed: {
			kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		},
		errs.KafkaAuthorizationFailed: {
			kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
			errors.Join(kerr.LeaderNotAvailable, kerr.ClusterAuthorizationFailed),
		},
		errs.KafkaAcknowledgedRecordsLost:    {kerr.OutOfOrderSequenceNumber},
		errs.KafkaTransactionTimeoutRejected: {kerr.InvalidTransactionTimeout},
		errs.KafkaVersionUnsupported:         {kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat},
		errs.KafkaCompressionUnsupported:     {kerr.UnsupportedCompressionType},
		errs.KafkaTopicInvalid:               {kerr.InvalidTopicException},
		errs.KafkaRecordTooLarge:             {kerr.MessageTooLarge, kerr.RecordListTooLarge},
		errs.KafkaRecordRejected:             {kerr.InvalidRecord, kerr.InvalidTimestamp},
		errs.FormatTooNew:                    {errs.FormatTooNew.Errorf("already fatal: %w", kerr.InvalidRecord)},
		retryable: {
			kerr.NotEnoughReplicas, kerr.ConcurrentTransactions, kerr.CoordinatorNotAvailable, kerr.KafkaStorageError,
			kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID,
			kerr.InvalidTxnState, context.DeadlineExceeded, io.EOF,
		},
	} {
		for _, cause := range causes {
			err := WrapError(cause, "publish")
			if errs.CodeOf(err) != expectedCode || errs.IsFatal(err) != (expectedCode != retryable) {
				t.Errorf("%v is classified as %v, expected code %q", cause, err, expectedCode)
			}
			if errs.IsAuthFailure(err) != (expectedCode == errs.KafkaAuthenticationFailed) {
				t.Errorf("%v: IsAuthFailure is %t", cause, errs.IsAuthFailure(err))
			}
			if !errors.Is(err, cause) {
				t.Errorf("%v does not wrap its cause", err)
			}
		}
	}
}

func TestNewClient_InvalidOptions(t *testing.T) {
	_, err := NewClient(nil, kgo.SeedBrokers("localhost:port"))
	if errs.CodeOf(err) != errs.KafkaConfigInvalid {
		t.Errorf("got %v, expected code %s", err, errs.KafkaConfigInvalid)
	}
}
