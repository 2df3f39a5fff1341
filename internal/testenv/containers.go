package testenv

import (
	"context"
	"sync"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	kafkaImage      = "apache/kafka:4.2.0"
	postgresImage   = "postgres:15-alpine"
	clickHouseImage = "clickhouse/clickhouse-server:24.8"

	password     = "container-secret"
	startTimeout = 3 * time.Minute
)

// containers holds what stands in for each variable. The reaper of
// testcontainers removes them when the test run ends.
var containers = map[string]func() (string, error){
	"TEST_KAFKA_BROKERS":  sync.OnceValues(startKafka),
	"TEST_POSTGRES_URL":   sync.OnceValues(startPostgres),
	"TEST_CLICKHOUSE_URL": sync.OnceValues(startClickHouse),
}

var dockerAnswers = sync.OnceValue(func() bool {
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return false
	}
	defer provider.Close()
	return provider.Health(context.Background()) == nil
})

// run starts an image, and returns the address at which its port is mapped.
func run(image, port string, options ...testcontainers.ContainerCustomizer) (*testcontainers.DockerContainer, string, error) {
	ctx := context.Background()
	container, err := testcontainers.Run(ctx, image, append(options, testcontainers.WithExposedPorts(port))...)
	if err != nil {
		return nil, "", err
	}
	address, err := container.PortEndpoint(ctx, port, "")
	return container, address, err
}

func startKafka() (string, error) {
	// A broker must advertise its mapped port, which is known only once the
	// container runs. So the container waits to be told.
	const port, addressFile = "9092/tcp", "/tmp/address"
	container, address, err := run(kafkaImage, port,
		testcontainers.WithCmd("sh", "-c", "until [ -s "+addressFile+" ]; do sleep 0.1; done; "+
			"KAFKA_ADVERTISED_LISTENERS=HOST://$(cat "+addressFile+"),BROKER://localhost:9094 exec /etc/kafka/docker/run"),
		testcontainers.WithWaitStrategy(wait.ForMappedPort(port)),
		testcontainers.WithEnv(map[string]string{
			"KAFKA_NODE_ID":                                  "1",
			"KAFKA_PROCESS_ROLES":                            "broker,controller",
			"KAFKA_LISTENERS":                                "HOST://:9092,CONTROLLER://:9093,BROKER://:9094",
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":           "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,BROKER:PLAINTEXT",
			"KAFKA_INTER_BROKER_LISTENER_NAME":               "BROKER",
			"KAFKA_CONTROLLER_LISTENER_NAMES":                "CONTROLLER",
			"KAFKA_CONTROLLER_QUORUM_VOTERS":                 "1@localhost:9093",
			"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR":         "1",
			"KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS":             "2",
			"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
			"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR":            "1",
			"KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS":     "2",
			"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS":         "0",
			"KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS":             "1000",
			"KAFKA_LOG_CLEANER_BACKOFF_MS":                   "500",
		}))
	if err != nil {
		return "", err
	}
	ctx := context.Background()
	if err := container.CopyToContainer(ctx, []byte(address), addressFile, 0o644); err != nil {
		return "", err
	}
	return address, wait.ForLog("Kafka Server started").WithStartupTimeout(startTimeout).WaitUntilReady(ctx, container)
}

func startPostgres() (string, error) {
	const port = "5432/tcp"
	_, address, err := run(postgresImage, port,
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithCmd("postgres", "-N", "300"),
		// The image starts the server twice: first to set it up.
		testcontainers.WithWaitStrategyAndDeadline(startTimeout,
			wait.ForLog("ready to accept connections").WithOccurrence(2), wait.ForListeningPort(port)))
	return "postgres://postgres:" + password + "@" + address + "/postgres?sslmode=disable", err
}

func startClickHouse() (string, error) {
	const port = "8123/tcp"
	_, address, err := run(clickHouseImage, port,
		testcontainers.WithEnv(map[string]string{"CLICKHOUSE_USER": "test", "CLICKHOUSE_PASSWORD": password}),
		testcontainers.WithWaitStrategyAndDeadline(startTimeout, wait.ForHTTP("/ping").WithPort(port)))
	return "clickhouse://test:" + password + "@" + address + "?secure=false", err
}
