package config

import (
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// checkBrokers rewrites brokers as host:port, and sets Protocol from their prefix.
func (k *Kafka) checkBrokers(l *loader, brokers List) {
	// Before the entries are checked one by one, as a comma may have split a password.
	if all := strings.Join(brokers, ","); strings.Contains(all, "@") {
		l.refuse("BROKERS", all, "use host:port; credentials belong in %[1]sKAFKA_USERNAME and %[1]sKAFKA_PASSWORD", prefix)
	}
	for i, broker := range brokers {
		address := broker
		if protocol, rest, ok := strings.Cut(broker, "://"); ok {
			protocol, address = strings.ToUpper(protocol), rest
			switch {
			case protocol == "KAFKA":
			case !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol):
				l.refuse("BROKERS", broker, "use host:port, with PLAINTEXT://, SSL://, SASL_PLAINTEXT:// or SASL_SSL:// before it or nothing")
			case k.Protocol != "" && k.Protocol != protocol:
				l.refuse("BROKERS", broker, "the protocol is %s by %sKAFKA_PROTOCOL or another broker", k.Protocol, prefix)
			default:
				k.Protocol = protocol
			}
		}
		if address = strings.TrimSuffix(address, "/"); !strings.Contains(address, ":") {
			address += ":9092"
		}
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || !isPort(port) || strings.ContainsAny(host, " ;@/\"'") {
			l.refuse("BROKERS", broker, "use host:port, with commas between brokers")
		}
		brokers[i] = address
	}
}

// check derives the protocol and the mechanism. server is the prefix of the settings' names.
func (k *Kafka) check(l *loader, server string) {
	switch {
	case k.SASLMechanism != "":
	case k.Oauth.TokenURL != "":
		k.SASLMechanism = "OAUTHBEARER"
	case k.Username != "" || k.Password != "" || strings.HasPrefix(k.Protocol, "SASL"):
		k.SASLMechanism = "PLAIN"
	}
	because := "SASL " + k.SASLMechanism
	switch k.SASLMechanism {
	case "":
	case "OAUTHBEARER":
		l.require(server+"_OAUTH_TOKEN_URL", k.Oauth.TokenURL, because)
	case "AWS_MSK_IAM":
		l.require(server+"_AWS_REGION", k.AWSRegion, because)
	default:
		l.require(server+"_USERNAME", k.Username, because)
		l.require(server+"_PASSWORD", k.Password, because)
	}
	if k.SASLMechanism != "" && k.Protocol != "" && !strings.HasPrefix(k.Protocol, "SASL") {
		l.fail(server+"_PROTOCOL", "%s (set here or before a broker) has no SASL, but credentials are set: use SASL_SSL or SASL_PLAINTEXT", k.Protocol)
	}
	hasFiles := k.TLS != TLS{}
	k.UseTLS = strings.HasSuffix(k.Protocol, "SSL") || k.Protocol == "" && (hasFiles || k.SASLMechanism != "")
	if hasFiles && !k.UseTLS {
		l.fail(server+"_PROTOCOL", "%s (set here or before a broker) has no TLS, but TLS files are set: use SSL or SASL_SSL", k.Protocol)
	}
	for _, extension := range k.OauthExtensions {
		if !strings.Contains(extension, "=") {
			l.refuse(server+"_OAUTH_EXTENSIONS", extension, "use name=value")
		}
	}
	k.Oauth.check(l, server)
	k.TLS.check(l, server)
}

// checkSinkKafka selects the settings of a kafka:// sink. The source's
// credentials are used only for the addresses in BROKERS.
func (c *Config) checkSinkKafka(l *loader, sinkURL *url.URL) {
	isSet := !reflect.ValueOf(*c.SinkKafka).IsZero()
	hosts := strings.FieldsFunc(sinkURL.Host, func(r rune) bool { return r == ',' })
	hasOtherHost := slices.ContainsFunc(hosts, func(host string) bool { return !slices.Contains(c.Brokers, host) })
	switch {
	case isSet && len(hosts) == 0:
		l.fail("SINK", "names no host, but %sSINK_KAFKA_ settings are set: use kafka://host:port/TEMPLATE, or unset them", prefix)
	case isSet || hasOtherHost:
		c.SinkKafka.check(l, "SINK_KAFKA")
	default:
		c.SinkKafka = nil
	}
}
