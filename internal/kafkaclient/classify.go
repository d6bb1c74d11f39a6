package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walclock/walclock/internal/errs"
)

// fatalErrorClass maps broker errors that a retry cannot fix to a code, a cause and a remedy.
type fatalErrorClass struct {
	brokerErrors  []error
	code          errs.Code
	cause, remedy string
}

var fatalErrorClasses = []fatalErrorClass{
	{
		[]error{kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState},
		errs.KafkaAuthenticationFailed, "Kafka authentication failed",
		"check security.protocol, sasl.mechanism and sasl.jaas.config",
	},
	{
		[]error{
			kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
			kerr.ClusterAuthorizationFailed,
		},
		errs.KafkaAuthorizationFailed, "Kafka denies access",
		"for a source, allow Create, Describe, DescribeConfigs and Write on the connector's topics, and everything " +
			"on topics and transactional IDs that start with __walclock-; for a sink, check its Kafka credentials, " +
			"and grant its user the ACL for that operation",
	},
	{
		[]error{kerr.OutOfOrderSequenceNumber},
		errs.KafkaAcknowledgedRecordsLost, "Kafka has lost records that it had acknowledged",
		"find the broker that lost its log, restart walclock, and snapshot the tables with `walclock snapshot`",
	},
	{
		[]error{kerr.MessageTooLarge, kerr.RecordListTooLarge},
		errs.KafkaRecordTooLarge, "Kafka rejects a record batch as too large",
		"raise the topic's max.message.bytes, or restart walclock if it has been lowered",
	},
	{
		[]error{kerr.InvalidTransactionTimeout},
		errs.KafkaTransactionTimeoutRejected, fmt.Sprint("Kafka rejects a transaction timeout of ", TransactionTimeout),
		fmt.Sprintf("raise the brokers' transaction.max.timeout.ms to %d or more", TransactionTimeout.Milliseconds()),
	},
	{
		[]error{kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat},
		errs.KafkaVersionUnsupported, "Kafka lacks a feature that exactly-once delivery requires",
		"use brokers and topics that support transactions",
	},
	{
		[]error{kerr.UnsupportedCompressionType},
		errs.KafkaCompressionUnsupported, "Kafka rejects the compression codec",
		"change the producer's compression.type",
	},
	{
		[]error{kerr.InvalidTopicException},
		errs.KafkaTopicInvalid, "Kafka rejects a topic name",
		"change topic.prefix, the router or the configured topic name to a valid name that is not internal to Kafka",
	},
	{
		[]error{kerr.InvalidRecord, kerr.InvalidTimestamp},
		errs.KafkaRecordRejected, "Kafka rejects a record",
		"check the topic's settings and this host's system time",
	},
}

// ClassifyError returns a fatal error if err wraps a broker error that a retry cannot fix. Any other err, including
// nil and an error that is already fatal, keeps its classification. The result wraps err.
func ClassifyError(err error) error {
	if err == nil || errs.IsFatal(err) {
		return err
	}
	for _, class := range fatalErrorClasses {
		if !IsAnyError(err, class.brokerErrors...) {
			continue
		}
		fatal := class.code.Errorf("%s: %w", class.cause, err).WithRemedy("%s", class.remedy)
		if class.code == errs.KafkaAuthenticationFailed {
			return fatal.MarkAuthFailure()
		}
		return fatal
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("timeout waiting for Kafka: %w", err)
	}
	return err
}

// WrapError prefixes err with the operation that failed, and classifies it. It returns nil if err is nil.
func WrapError(err error, operation string) error {
	if err == nil {
		return nil
	}
	return ClassifyError(fmt.Errorf("%s: %w", operation, err))
}

// IsAnyError reports whether err wraps one of targets.
func IsAnyError(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
