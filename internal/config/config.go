// Package config reads and checks the settings. Its structs are their
// reference: --help and docs/settings.md are generated from the tags.
//
// Beyond envconfig's own tags, "section" starts a heading, "choices" lists the
// allowed words, and "secret" hides the value and lets NAME_FILE supply it.
package config

// Config is every setting.
type Config struct {
	Source          string   `section:"Source" default:"kafka" choices:"kafka,nakadi" desc:"where records come from"`
	Brokers         List     `default:"localhost:9092" desc:"Kafka brokers to start from, as host:port"`
	GroupID         string   `split_words:"true" default:"protobridge" desc:"the consumer group; copies with the same id share the partitions"`
	GroupInstanceID string   `split_words:"true" desc:"a name of this copy alone, for static membership: a restart within SESSION_TIMEOUT then moves no partition"`
	TopicPattern    Pattern  `split_words:"true" desc:"required for Kafka: a regular expression over the whole topic name, such as prod\\..*; names that start with _ match only a pattern that does"`
	TopicExclude    Pattern  `split_words:"true" desc:"a regular expression over the whole name, for topics to leave out"`
	TopicRefresh    Duration `split_words:"true" default:"10s" desc:"how often to look for new topics and partitions"`
	TopicEpoch      string   `split_words:"true" desc:"a label that stands in for topic ids where the broker has none (before Kafka 2.8); change it whenever a topic is created again"`
	StartFrom       Start    `split_words:"true" default:"earliest" desc:"where the first run starts, and a sink that has no progress: earliest, latest or an RFC 3339 time"`
	StopAtEnd       Bool     `split_words:"true" default:"false" desc:"exit once the group has committed all that the topics held at the start"`
	SessionTimeout  Duration `split_words:"true" default:"10s" desc:"how long a silent copy keeps its partitions"`

	Sink          string   `section:"Sink" secret:"url" desc:"where rows go: stdout, or a file://, s3://, gs://, azblob://, postgres://, clickhouse:// or kafka:// URL; stdout if unset, but required in the image"`
	FlushInterval Duration `split_words:"true" desc:"the longest that a row waits; if unset, not at all for stdout and Kafka, 1s for SQL sinks and 1m for files"`
	TablePrefix   string   `split_words:"true" desc:"starts the name of every table and view in SQL sinks"`
	SpoolDir      string   `split_words:"true" desc:"where file and object sinks build files before they are stored"`

	TimestampMode string `section:"Rows" split_words:"true" default:"GOOGLE" choices:"GOOGLE,UNIX,PRESERVE_PROTO,UNIX_MILLIS,UNIX_MICROS" desc:"how every timestamp is written"`
	FieldNames    string `split_words:"true" default:"proto" choices:"proto,json" desc:"Protobuf field names as declared, or in lowerCamelCase and by json_name"`
	ZeroValues    Bool   `split_words:"true" default:"true" desc:"write the zero value of Protobuf fields that have no presence, so that SQL does not see NULL"`
	Int64         string `default:"string" choices:"string,number" desc:"how Protobuf's 64-bit integers are written"`
	Envelope      Bool   `default:"true" desc:"false writes the bare value (stdout, files and Kafka)"`
	Cloudevents   Bool   `default:"false" desc:"split CloudEvents into their attributes and their data"`

	IndexMapEntries string `section:"Decoding" split_words:"true" choices:"count,skip" desc:"whether a map's entry type counts in a nested message index; if unset, an ambiguous index is a dead letter"`
	KeyFormat       string `split_words:"true" default:"auto" choices:"auto,registry,bytes" desc:"auto decodes a framed key only if its id is in a header or KEY_SUBJECT exists"`
	KeySubject      string `split_words:"true" default:"{topic}-key" desc:"the subject of a topic's keys; {record} is the full type name"`
	ValueSubject    string `split_words:"true" default:"{topic}-value" desc:"the subject of a topic's values"`
	AvroReader      string `split_words:"true" default:"writer" desc:"the schema that Avro records are read with: writer, latest or a version of VALUE_SUBJECT"`
	JSONValidate    Bool   `split_words:"true" default:"false" desc:"check JSON Schema records against their schema"`
	SchemaCacheSize Size   `split_words:"true" default:"48MiB" desc:"the memory for compiled schemas, about 40 kB each; their texts may take half as much again"`

	Registry Registry
	Kafka    Kafka
	// Load sets SinkKafka to nil if a kafka:// sink connects with the settings in Kafka.
	SinkKafka *Kafka `split_words:"true"`
	Nakadi    Nakadi

	BufferSize Size   `section:"Process" split_words:"true" default:"64MiB" desc:"the most memory that records and rows in flight may take; a slow sink then slows the fetch"`
	HTTPAddr   string `split_words:"true" desc:"the address for /healthz, /readyz and /metrics, such as :8080; off if unset, but :8080 in the image"`
	LogFormat  string `split_words:"true" default:"auto" choices:"auto,json,text" desc:"auto is text on a terminal and JSON elsewhere"`
	LogLevel   string `split_words:"true" default:"info" choices:"debug,info,warn,error" desc:"the least that is logged"`
}

// Registry says how to reach the schema registry.
type Registry struct {
	URL            List   `section:"Schema registry" default:"http://localhost:8081" secret:"url" desc:"the registry's URL, or several for failover; may hold user:password@"`
	Context        string `desc:"the schema context in which ids are looked up"`
	Rate           Rate   `default:"25" desc:"the most requests a second that this copy makes"`
	Username       string `desc:"user or API key, for basic authentication"`
	Password       string `secret:"true" desc:"its password or API secret"`
	ClusterID      string `split_words:"true" desc:"Confluent Cloud with OAuth: the registry's id, lsrc-…"`
	IdentityPoolID string `split_words:"true" desc:"Confluent Cloud with OAuth: the identity pool, pool-…"`
	Bearer
	TLS TLS
}

// Kafka says how to be let into the cluster.
type Kafka struct {
	// UseTLS is settled by Load.
	UseTLS          bool   `ignored:"true"`
	Protocol        string `section:"Kafka security" choices:"PLAINTEXT,SSL,SASL_PLAINTEXT,SASL_SSL" desc:"if unset, TLS is used whenever credentials or TLS files are set"`
	SASLMechanism   string `split_words:"true" choices:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,AWS_MSK_IAM" desc:"if unset, PLAIN with a user name and OAUTHBEARER with a token URL"`
	Username        string `desc:"user or API key, for PLAIN and SCRAM"`
	Password        string `secret:"true" desc:"its password or API secret"`
	Oauth           OAuth
	OauthExtensions List   `split_words:"true" desc:"SASL extensions as name=value; Confluent Cloud needs logicalCluster and identityPoolId"`
	AWSRegion       string `split_words:"true" desc:"the cluster's region, for AWS_MSK_IAM; credentials come from the usual AWS sources"`
	TLS             TLS
}

// Nakadi says which subscription to read.
type Nakadi struct {
	URL          string `section:"Nakadi" desc:"required for Nakadi: its base URL"`
	Subscription string `desc:"the id of a subscription that exists"`
	EventTypes   List   `split_words:"true" desc:"event types, for which a subscription is found or created, with GROUP_ID as its consumer group"`
	Application  string `default:"protobridge" desc:"the owning application of that subscription"`
	Bearer
	TLS TLS
}

// Bearer holds the three sources of a bearer token.
type Bearer struct {
	Token     string `secret:"true" desc:"a bearer token"`
	TokenFile string `split_words:"true" desc:"a file that holds the token; it is read for every request"`
	Oauth     OAuth
}

// OAuth is a client-credentials grant.
type OAuth struct {
	TokenURL     string `split_words:"true" desc:"the token endpoint, for OAuth with client credentials"`
	ClientID     string `split_words:"true" desc:"the OAuth client"`
	ClientSecret string `split_words:"true" secret:"true" desc:"its secret"`
	Scopes       List   `desc:"the scopes to ask for"`
}

// TLS names PEM files. Certificates are always verified.
type TLS struct {
	CAFile   string `split_words:"true" desc:"PEM certificates to trust in place of the system's"`
	CertFile string `split_words:"true" desc:"a PEM client certificate, for mutual TLS"`
	KeyFile  string `split_words:"true" desc:"its PEM private key"`
}
