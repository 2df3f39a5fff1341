package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"

	"github.com/IBM/sarama"
	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/rcrowley/go-metrics"
	"github.com/xdg-go/scram"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/secret"
)

func init() {
	// sarama otherwise samples every request into histograms that nobody reads.
	metrics.UseNilMetrics = true
}

// Kafka returns a maker of client configurations that can connect to the
// cluster. Each call gives a new one, for the caller to adjust.
func Kafka(c config.Kafka) (func() *sarama.Config, error) { return newKafkaConfig("KAFKA", c) }

// SinkKafka is Kafka for the SINK_KAFKA_ settings.
func SinkKafka(c config.Kafka) (func() *sarama.Config, error) { return newKafkaConfig("SINK_KAFKA", c) }

func newKafkaConfig(server string, c config.Kafka) (func() *sarama.Config, error) {
	var tlsConfig *tls.Config
	var err error
	if c.UseTLS {
		if tlsConfig, err = newTLS(server, c.TLS); err != nil {
			return nil, err
		}
	}
	tokens, err := newTokens(server, config.Bearer{Oauth: c.Oauth}, c.TLS)
	if err != nil {
		return nil, err
	}
	return func() *sarama.Config {
		s := sarama.NewConfig()
		s.ClientID = "protobridge"
		s.Version = sarama.V2_8_0_0 // the first with topic ids; requests adapt down to the broker
		s.Net.TLS.Enable, s.Net.TLS.Config = c.UseTLS, tlsConfig
		sasl := &s.Net.SASL
		sasl.Enable, sasl.Mechanism = c.SASLMechanism != "", sarama.SASLMechanism(c.SASLMechanism)
		sasl.User, sasl.Password = c.Username, c.Password
		switch c.SASLMechanism {
		case sarama.SASLTypeSCRAMSHA256:
			sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
		case sarama.SASLTypeSCRAMSHA512:
			sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
		case sarama.SASLTypeOAuth:
			sasl.TokenProvider = oauthProvider{tokens: tokens, extensions: c.OauthExtensions}
		case "AWS_MSK_IAM":
			sasl.Mechanism, sasl.TokenProvider = sarama.SASLTypeOAuth, iamProvider{region: c.AWSRegion}
		}
		return s
	}, nil
}

type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

// Begin leaves the password unprepared, as Kafka does.
func (c *scramClient) Begin(user, password, authorization string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authorization)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}

type oauthProvider struct {
	tokens     *tokens
	extensions []string
}

func (p oauthProvider) Token() (*sarama.AccessToken, error) {
	token, err := p.tokens.token(context.Background())
	if err != nil {
		return nil, err
	}
	extensions := map[string]string{}
	for _, pair := range p.extensions {
		name, value, _ := strings.Cut(pair, "=")
		extensions[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return &sarama.AccessToken{Token: token, Extensions: extensions}, nil
}

// DropRejectedToken discards the cached OAuth token of a configuration from
// Kafka or SinkKafka if err is a failed authentication. sarama does not report
// that to its token provider, so each caller that sees a broker's error must.
func DropRejectedToken(c *sarama.Config, err error) {
	if provider, ok := c.Net.SASL.TokenProvider.(oauthProvider); ok && errors.Is(err, sarama.ErrSASLAuthenticationFailed) {
		provider.tokens.forget()
	}
}

type iamProvider struct{ region string }

func (p iamProvider) Token() (*sarama.AccessToken, error) {
	ctx, cancel := context.WithTimeout(context.Background(), tokenTimeout)
	defer cancel()
	token, _, err := signer.GenerateAuthToken(ctx, p.region)
	if err != nil {
		return nil, fault.Outage("AWS credentials for MSK IAM: %w", err)
	}
	secret.AddToken(token)
	return &sarama.AccessToken{Token: token}, nil
}
