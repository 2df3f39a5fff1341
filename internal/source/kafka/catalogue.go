package kafka

import (
	"errors"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
)

// A catalogue is the matching topics, by name.
type catalogue map[string]topicInfo

type topicInfo struct {
	uuid       string // "" where the broker has none
	partitions int
	// code is the broker's error if it lists the topic and cannot describe it. It then has no partitions.
	code sarama.KError
}

func (t topicInfo) indexes() []int32 {
	indexes := make([]int32, t.partitions)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}

// place names a partition.
type place struct {
	topic string
	index int32
}

// names leaves out the topics that cannot be described.
func (c catalogue) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return c[name].partitions == 0 })
}

// checkAvailable returns an outage if a topic cannot be described.
func (c catalogue) checkAvailable() error {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if c[name].partitions == 0 {
			return fault.Outage("kafka: the metadata of topic %s: %w", name, c[name].code)
		}
	}
	return nil
}

// replaces reports whether the topic with this id has been deleted or created again.
func (c catalogue) replaces(name, uuid string) bool {
	topic, listed := c[name]
	return !listed || topic.partitions > 0 && topic.uuid != uuid
}

func (c catalogue) places() (all []place) {
	for name, topic := range c {
		for index := range int32(topic.partitions) {
			all = append(all, place{name, index})
		}
	}
	return all
}

// internalTopics are the broker's own, which no pattern selects.
var internalTopics = []string{"__consumer_offsets", "__transaction_state", "__share_group_state"}

// catalogue asks the cluster for the matching topics, and renews the client's leaders.
func (s *Source) catalogue() (catalogue, error) {
	// A broker's error code is about one topic, unless it refuses the credentials.
	err := s.client.RefreshMetadata()
	if _, aboutTopic := errors.AsType[sarama.KError](err); err != nil && (!aboutTopic || errors.Is(err, sarama.ErrOutOfBrokers) || isRefusal(err)) {
		return nil, s.classify("read metadata", err)
	}
	// The client drops the topics that have an error, so their names take a request for all.
	isComplete := err == nil
	names, err := s.client.Topics()
	if err != nil {
		return nil, s.classify("read metadata", err)
	}
	if s.admin == nil {
		if s.admin, err = sarama.NewClusterAdminFromClient(s.client); err != nil {
			s.admin = nil
			return nil, s.classify("read metadata", err)
		}
	}
	s.connected.Store(true)
	isExcluded := func(name string) bool { return slices.Contains(internalTopics, name) || !s.Reads(name) }
	if names = slices.DeleteFunc(names, isExcluded); !isComplete {
		names = nil
	} else if len(names) == 0 {
		return catalogue{}, nil
	}
	broker := s.client.LeastLoadedBroker()
	if broker == nil {
		return nil, s.classify("read metadata", sarama.ErrOutOfBrokers)
	}
	topics, err := s.describe(broker, names)
	if isHangUp(err) {
		_ = broker.Open(s.client.Config()) // a failure shows in the request
		topics, err = s.describe(broker, names)
	}
	if err != nil {
		return nil, s.classify("read metadata from "+broker.Addr()+", an address in the cluster's advertised.listeners", err)
	}
	maps.DeleteFunc(topics, func(name string, _ topicInfo) bool { return isExcluded(name) })
	for name, topic := range topics {
		if topic.uuid == "" && topic.partitions > 0 && s.Epoch == "" && s.NeedIDs {
			return nil, fault.Setup("TOPIC_EPOCH", "is required: the broker gives topic %s no id, which the sink needs to tell a re-created topic "+
				"from a replay; set any label, and change it whenever a topic is created again", name)
		}
	}
	return topics, nil
}

// describe asks one broker about topics, or about all if there are no names.
func (s *Source) describe(broker *sarama.Broker, names []string) (catalogue, error) {
	topics := catalogue{}
	response, err := broker.GetMetadata(sarama.NewMetadataRequest(s.client.Config().Version, names))
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		info := topicInfo{partitions: len(topic.Partitions)}
		if info.partitions == 0 {
			info.code = topic.Err
		} else if topic.Uuid != (sarama.Uuid{}) {
			info.uuid = topic.Uuid.String()
		}
		topics[topic.Name] = info
	}
	return topics, nil
}

// confirmDeleted asks every broker that answers about a topic that is no longer
// listed, since one may lag behind, and a list leaves out what we may not describe.
func (s *Source) confirmDeleted(name, uuid string) error {
	failure := sarama.ErrOutOfBrokers
	for _, broker := range s.client.Brokers() {
		_ = broker.Open(s.client.Config()) // a failure shows in the request
		topics, err := s.describe(broker, []string{name})
		if err != nil {
			continue
		}
		topic := topics[name]
		if topic.code != sarama.ErrUnknownTopicOrPartition && !topics.replaces(name, uuid) {
			return fault.Outage("kafka: topic %s is not listed, but broker %s does not say that it was deleted: %w", name, broker.Addr(), topic.code)
		}
		failure = nil
	}
	if failure != nil {
		return s.classify("read metadata", failure)
	}
	return nil
}

// identify returns the topic as rows name it.
func (s *Source) identify(name, uuid string) source.Topic {
	if uuid == "" && s.Epoch != "" {
		uuid = name + "@" + s.Epoch
	}
	return source.Topic{Name: name, ID: uuid}
}
