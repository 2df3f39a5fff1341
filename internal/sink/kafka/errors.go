package kafka

import (
	"crypto/tls"
	"errors"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/fault"
)

// unavailable classifies an error that concerns the whole destination cluster.
func (s *Sink) unavailable(err error) error { return s.classifyClusterError(s.client, err) }

// classifyClusterError names the settings that client connects with, until Prepare has succeeded.
func (s *Sink) classifyClusterError(client sarama.Client, err error) error {
	auth.DropRejectedToken(client.Config(), err)
	if s.started.Load() {
		return fault.Outage("Kafka sink: %w", err)
	}
	if setupErr, ok := errors.AsType[*fault.SetupError](err); ok {
		return setupErr
	}
	prefix := "PROTOBRIDGE_KAFKA_"
	if client == s.client && s.opts.SinkConfig != nil {
		prefix = "PROTOBRIDGE_SINK_KAFKA_"
	}
	_, isPlaintextPort := errors.AsType[tls.RecordHeaderError](err)
	if isPlaintextPort || fault.Untrusted(err) ||
		isAny(err, sarama.ErrSASLAuthenticationFailed, sarama.ErrUnsupportedSASLMechanism, sarama.ErrIllegalSASLState, sarama.ErrClusterAuthorizationFailed) {
		return fault.Setup("SINK", "Kafka cannot be used with the %s settings: %w", prefix, err)
	}
	// A broker that requires TLS or SASL closes the connection without an error code.
	return fault.Outage("Kafka sink: %w; if the brokers are up, check %sPROTOCOL and the credentials", err, prefix)
}

func isAny(err error, codes ...sarama.KError) bool {
	for _, code := range codes {
		if errors.Is(err, code) {
			return true
		}
	}
	return false
}
