package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/fault"
)

func isRefusal(err error) bool {
	return errors.Is(err, sarama.ErrSASLAuthenticationFailed) || errors.Is(err, sarama.ErrUnsupportedSASLMechanism) || errors.Is(err, sarama.ErrIllegalSASLState)
}

// classify makes an error of the cluster a wrong set-up or an outage.
func (s *Source) classify(doing string, err error) error {
	auth.DropRejectedToken(s.client.Config(), err)
	switch {
	case errors.Is(err, sarama.ErrFencedInstancedId):
		return fault.Setup("GROUP_INSTANCE_ID", "another copy has joined as %s: give each copy its own", s.Instance)
	case errors.Is(err, sarama.ErrInvalidSessionTimeout):
		return fault.Setup("SESSION_TIMEOUT", "%s is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", s.SessionTimeout)
	case !s.joined.Load() && errors.Is(err, sarama.ErrGroupAuthorizationFailed):
		return fault.Setup("GROUP_ID", "no right to read as group %s: grant it, or use another group", s.Group)
	case !s.joined.Load() && (errors.Is(err, sarama.ErrInconsistentGroupProtocol) || errors.Is(err, sarama.ErrInvalidGroupId)):
		return fault.Setup("GROUP_ID", "group %s is not valid, or is in use by another kind of consumer: %w", s.Group, err)
	case s.connected.Load():
		return fault.Outage("kafka: %s: %s", doing, oneLine(err))
	}
	return s.classifyFirstContact(err)
}

// classifyFirstContact names the setting that keeps us out of the cluster.
func (s *Source) classifyFirstContact(err error) error {
	if setup, ok := errors.AsType[*fault.SetupError](err); ok {
		return setup
	}
	if errors.Is(err, sarama.ErrOutOfBrokers) && errors.Unwrap(err) == nil {
		err = cmp.Or(s.handshake(), err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.Setup("KAFKA_TLS_CA_FILE", "the broker's certificate is not trusted, or is for another name than in PROTOBRIDGE_BROKERS: %w", untrusted)
	}
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fault.Setup("KAFKA_PROTOCOL", "the broker does not speak TLS on this port: %w", notTLS)
	}
	switch {
	case errors.Is(err, sarama.ErrUnsupportedSASLMechanism):
		return fault.Setup("KAFKA_SASL_MECHANISM", "the broker does not offer %s", s.client.Config().Net.SASL.Mechanism)
	case errors.Is(err, sarama.ErrIllegalSASLState):
		return fault.Setup("KAFKA_PROTOCOL", "the broker does not expect SASL on this port")
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed) && s.client.Config().Net.SASL.TokenProvider != nil:
		return fault.Setup("KAFKA_SASL_MECHANISM", "the broker refuses the token; check the PROTOBRIDGE_KAFKA_OAUTH_ or AWS settings: %s", oneLine(err))
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		return fault.Setup("KAFKA_PASSWORD", "the broker refuses it, PROTOBRIDGE_KAFKA_USERNAME or PROTOBRIDGE_KAFKA_SASL_MECHANISM: %s", oneLine(err))
	case isTLSAlert(err):
		return fault.Setup("KAFKA_TLS_CERT_FILE", "the broker refuses the TLS handshake, as it does without a client certificate that it trusts: %s", oneLine(err))
	}
	// A broker that wants TLS or SASL just hangs up, as one that is starting may.
	return fault.Outage("kafka: no answer from PROTOBRIDGE_BROKERS; if they are up, check PROTOBRIDGE_KAFKA_PROTOCOL and the credentials: %s", oneLine(err))
}

// handshake returns a broker's reason for refusing the SASL handshake, which sarama's client drops.
func (s *Source) handshake() error {
	broker := sarama.NewBroker(s.Brokers[0])
	defer broker.Close()
	_ = broker.Open(s.client.Config()) // a failure shows in Connected
	_, err := broker.Connected()
	return err
}

// isTLSAlert reports whether the peer ended a handshake; crypto/tls has no type for that.
func isTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// isHangUp reports whether the peer has closed an open connection. A healthy
// broker does so with one that is idle, or whose SASL session has run out.
func isHangUp(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return (op.Op == "read" || op.Op == "write") && !op.Timeout() && !errors.Is(err, errSilent)
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// oneLine flattens sarama's lists of errors, and drops the long words that it puts before their causes.
func oneLine(err error) string {
	return strings.TrimPrefix(strings.Join(strings.Fields(err.Error()), " "), sarama.ErrOutOfBrokers.Error()+": ")
}

var errNoLeader = errors.New("it has no leader")
