package integration

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// securedKafka is a broker with a listener for each way in. Clients of the
// plain one may do anything.
type securedKafka struct {
	plain, tls, mutual, sasl, saslPlaintext string
	authority                               *identity
	password                                string
}

func newSecuredKafka(t *testing.T) *securedKafka {
	k := &securedKafka{
		tls: freeAddress(), mutual: freeAddress(), sasl: freeAddress(), saslPlaintext: freeAddress(),
		authority: newIdentity(t, "authority", nil), password: rand.Text(),
	}
	k.plain = ownKafka(t,
		fmt.Sprintf("KAFKA_LISTENERS=SSL://%s,MUTUAL://%s,SASL_SSL://%s,SASL_PLAINTEXT://%s", k.tls, k.mutual, k.sasl, k.saslPlaintext),
		fmt.Sprintf(`KAFKA_PROPERTIES=
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=%[3]s.plain.PlainLoginModule required user_reader="%[4]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=%[3]s.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.sasl_plaintext.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS`,
			newIdentity(t, "broker", k.authority).bothFile, k.authority.certFile, "org.apache.kafka.common.security", k.password),
	).address

	r := newRigOn(t, k.plain)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		user := kadm.UpsertSCRAM{User: "reader", Mechanism: mechanism, Iterations: 4096, Password: k.password}
		altered, err := r.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{user})
		noError(t, errors.Join(err, altered.Error()))
	}
	return k
}

// rig returns a rig with some events, whose daemon trusts the broker and logs all that it can.
func (k *securedKafka) rig(t *testing.T) *rig {
	t.Parallel()
	r := newRigOn(t, k.plain)
	r.secrets = append(r.secrets, k.password)
	r.set("KAFKA_TLS_CA_FILE="+k.authority.certFile, "LOG_LEVEL=debug")
	r.send(r.topic("events", 2), 10)
	return r
}

func (k *securedKafka) login(mechanism, password string) []string {
	return []string{"BROKERS=" + k.sasl, "KAFKA_SASL_MECHANISM=" + mechanism, "KAFKA_USERNAME=reader", "KAFKA_PASSWORD=" + password}
}

// wantAdmitted expects check and a bounded run to work.
func (r *rig) wantAdmitted(settings ...string) {
	r.t.Helper()
	r.check(0, settings...)
	r.wantExactlyOnce(r.run(settings...))
}

// wantRefused expects check and the daemon to fail, and to name the setting.
func (r *rig) wantRefused(name string, settings ...string) {
	r.t.Helper()
	wantContains(r.t, r.check(1, settings...), "PROTOBRIDGE_"+name)
	wantContains(r.t, r.start(settings...).wantExit(2).stderr(), "PROTOBRIDGE_"+name)
}

func TestSecuredKafka(t *testing.T) {
	t.Parallel()
	k := newSecuredKafka(t)
	stranger := newIdentity(t, "stranger", nil)

	t.Run("TLS", func(t *testing.T) {
		r := k.rig(t)
		r.wantRefused("KAFKA_TLS_CA_FILE", "BROKERS="+k.tls, "KAFKA_TLS_CA_FILE="+stranger.certFile)
		r.wantRefused("KAFKA_TLS_CA_FILE", "BROKERS=SSL://"+k.tls, "KAFKA_TLS_CA_FILE=")
		r.wantRefused("", "BROKERS="+strings.Replace(k.tls, "127.0.0.1", "localhost", 1))
		r.wantAdmitted("BROKERS=" + k.tls)
	})
	t.Run("mutual TLS", func(t *testing.T) {
		r := k.rig(t)
		r.set("BROKERS=" + k.mutual)
		r.wantRefused("KAFKA_TLS_CERT_FILE")
		r.wantRefused("KAFKA_TLS_CERT_FILE", stranger.settings("KAFKA")...)
		r.wantAdmitted(newIdentity(t, "reader", k.authority).settings("KAFKA")...)
	})
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			r := k.rig(t)
			r.wantRefused("KAFKA_PASSWORD", k.login(mechanism, r.secret())...)
			r.wantAdmitted(k.login(mechanism, k.password)...)
		})
	}
	t.Run("OAUTHBEARER", func(t *testing.T) {
		r := k.rig(t)
		r.set(append(r.newIssuer("KAFKA").settings, "BROKERS="+k.sasl, "KAFKA_OAUTH_EXTENSIONS=logicalCluster=lkc-1")...)
		r.wantRefused("KAFKA_OAUTH_", "KAFKA_OAUTH_CLIENT_SECRET="+r.secret())
		r.wantAdmitted()
	})
	t.Run("a rejected token is replaced", func(t *testing.T) {
		r := k.rig(t)
		issuer := r.newIssuer("KAFKA")
		issuer.isShortLived.Store(true)
		daemon := r.start(append(issuer.settings, "BROKERS="+k.sasl)...)
		r.awaitRows(daemon)

		issuer.issueInvalid.Store(true)
		r.send(r.topic("later", 1), 10) // The rebalance opens new connections.
		r.awaitRows(daemon)
		daemon.stop()
		if issuer.issueInvalid.Load() {
			t.Error("the invalid token was never requested")
		}
	})
	t.Run("no TLS and a password file", func(t *testing.T) {
		r := k.rig(t)
		r.set(k.login("scram-sha-512", "")...)
		r.set("BROKERS=SASL_PLAINTEXT://"+k.saslPlaintext, "KAFKA_TLS_CA_FILE=", "KAFKA_PASSWORD_FILE="+tempFile(t, k.password+"\n"))
		r.wantRefused("KAFKA_SASL_MECHANISM", "KAFKA_SASL_MECHANISM=PLAIN")
		r.wantRefused("KAFKA_PROTOCOL", "BROKERS=SASL_PLAINTEXT://"+k.plain)
		r.wantAdmitted()
	})
	// A broker just hangs up on these, as in an outage, so the daemon waits. Still, check must give the hint.
	t.Run("wrong protocol", func(t *testing.T) {
		r := k.rig(t)
		wantContains(t, r.check(1, "BROKERS="+k.tls, "KAFKA_TLS_CA_FILE="), "PROTOBRIDGE_KAFKA_PROTOCOL")
		wantContains(t, r.check(1, "BROKERS="+k.plain), "PROTOBRIDGE_KAFKA_PROTOCOL")
		wantContains(t, r.check(1, "BROKERS="+k.sasl), "PROTOBRIDGE_KAFKA_")
	})
	t.Run("a topic that may not be read pauses alone", func(t *testing.T) {
		r := k.rig(t)
		denied := r.topic("denied", 1)
		held := r.events(denied, 10)
		r.produce(held)
		allow := func(operation kadm.ACLOperation) {
			_, err := r.admin.CreateACLs(t.Context(), kadm.NewACLs().Topics(denied).ResourcePatternType(kadm.ACLPatternLiteral).
				Allow("User:reader").Operations(operation))
			noError(t, err)
		}
		allow(kadm.OpDescribe) // Once a topic has a rule, all else is denied.
		daemon := r.start(k.login("PLAIN", k.password)...)
		daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, denied)
		r.send(r.name+".events", 10)
		r.awaitRows(daemon)

		allow(kadm.OpRead)
		r.ledger.expect(held)
		r.awaitRows(daemon)
		daemon.awaitProbe("/readyz", http.StatusOK)
		daemon.stop()
		r.wantExactlyOnce(daemon)
	})
}

func TestSecuredRegistry(t *testing.T) {
	t.Parallel()
	secured := func(t *testing.T) *rig {
		t.Parallel()
		r := newRig(t)
		r.set("LOG_LEVEL=debug")
		r.send(r.topic("events", 1), 10)
		return r
	}
	t.Run("basic", func(t *testing.T) {
		r := secured(t)
		password := r.secret()
		r.registry.fail(admit(func(request *http.Request) bool {
			user, given, _ := request.BasicAuth()
			return user == "reader" && given == password+"/+"
		}))
		r.wantRefused("REGISTRY_", "REGISTRY_USERNAME=reader", "REGISTRY_PASSWORD="+r.secret())
		r.check(0, "REGISTRY_USERNAME=reader", "REGISTRY_PASSWORD_FILE="+tempFile(t, password+"/+\n"))
		r.wantAdmitted("REGISTRY_URL=" + strings.Replace(r.registry.url, "//", "//reader:"+password+"%2F+@", 1))
	})
	t.Run("bearer", func(t *testing.T) {
		r := secured(t)
		token := r.secret()
		r.registry.fail(admit(func(request *http.Request) bool { return request.Header.Get("Authorization") == "Bearer "+token }))
		r.wantRefused("REGISTRY_", "REGISTRY_TOKEN="+r.secret())
		r.wantAdmitted("REGISTRY_TOKEN_FILE=" + tempFile(t, token+"\n"))
	})
	t.Run("OAuth as on Confluent Cloud", func(t *testing.T) {
		r := secured(t)
		issuer := r.newIssuer("REGISTRY")
		r.set(append(issuer.settings, "REGISTRY_CLUSTER_ID=lsrc-1", "REGISTRY_IDENTITY_POOL_ID=pool-1")...)
		r.registry.fail(admit(func(request *http.Request) bool {
			return issuer.issued(request) && request.Header.Get("Target-Sr-Cluster") == "lsrc-1" &&
				request.Header.Get("Confluent-Identity-Pool-Id") == "pool-1"
		}))
		r.wantRefused("REGISTRY_OAUTH_", "REGISTRY_OAUTH_CLIENT_SECRET="+r.secret())
		r.wantAdmitted()
	})
	t.Run("mutual TLS", func(t *testing.T) {
		r := secured(t)
		authority := newIdentity(t, "authority", nil)
		own := newIdentity(t, "registry", authority)
		certificate, err := tls.LoadX509KeyPair(own.certFile, own.keyFile)
		noError(t, err)
		server := httptest.NewUnstartedServer(r.registry)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		server.TLS.ClientCAs.AddCert(authority.certificate)
		server.StartTLS()
		t.Cleanup(server.Close)

		r.set("REGISTRY_URL="+server.URL, "REGISTRY_TLS_CA_FILE="+authority.certFile)
		r.wantRefused("REGISTRY_TLS_CERT_FILE")
		r.set(newIdentity(t, "reader", authority).settings("REGISTRY")...)
		r.wantRefused("REGISTRY_TLS_CA_FILE", "REGISTRY_TLS_CA_FILE=")
		r.wantAdmitted()
	})
}
