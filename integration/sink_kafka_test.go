package integration

import (
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// startSASLCluster returns a broker's address, and the SASL PLAIN messages that it has received.
func startSASLCluster(t *testing.T, user, password string) (address string, logins *sync.Map) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID(user), kfake.EnableSASL(), kfake.Superuser("PLAIN", user, password))
	noError(t, err)
	t.Cleanup(cluster.Close)
	logins = &sync.Map{}
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		logins.Store(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), true)
		return nil, nil, false
	})
	return cluster.ListenAddrs()[0], logins
}

func TestEachKafkaClusterReceivesOnlyItsOwnCredentials(t *testing.T) {
	t.Parallel()
	r := newBareRig(t)
	sourcePassword, sinkPassword := r.secret(), r.secret()
	sourceAddress, sourceLogins := startSASLCluster(t, "reader", sourcePassword)
	sinkAddress, sinkLogins := startSASLCluster(t, "writer", sinkPassword)
	// With a bare {topic} the sink also connects to the source, to compare the cluster ids.
	r.set("BROKERS=SASL_PLAINTEXT://"+sourceAddress, "KAFKA_USERNAME=reader", "KAFKA_PASSWORD="+sourcePassword,
		"TOPIC_PATTERN=events", "REGISTRY_URL="+newRegistry(t).url, "SINK=kafka://"+sinkAddress+"/{topic}")

	wantContains(t, r.check(1), "FAIL  sink", "PROTOBRIDGE_SINK_KAFKA_PROTOCOL")
	r.set("SINK_KAFKA_PROTOCOL=SASL_PLAINTEXT", "SINK_KAFKA_USERNAME=writer", "SINK_KAFKA_PASSWORD_FILE="+tempFile(t, sinkPassword))
	wantContains(t, r.check(1), "ok    sink") // no topic matches

	for password, logins := range map[string]*sync.Map{sourcePassword: sourceLogins, sinkPassword: sinkLogins} {
		for login := range logins.Range {
			if !strings.HasSuffix(login.(string), password) {
				t.Errorf("a cluster received the other's credentials: %q", login)
			}
		}
	}
}
