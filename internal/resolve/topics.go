package resolve

import (
	"slices"
	"sync/atomic"

	"github.com/protobridge/protobridge/internal/source"
)

// A topicState stands for one topic. A re-created topic has another.
type topicState struct {
	name  string
	index uint // in a topicSet
}

func (r *Resolver) getTopicState(topic source.Topic) *topicState {
	state, ok := r.topics.Load(topic)
	if !ok {
		state, _ = r.topics.LoadOrStore(topic, &topicState{name: topic.Name, index: uint(r.topicCount.Add(1))})
	}
	return state.(*topicState)
}

// listTopicNames returns the distinct names of the topics in set, sorted.
func (r *Resolver) listTopicNames(set *topicSet) (names []string) {
	for _, value := range r.topics.Range {
		if topic := value.(*topicState); set.contains(topic) {
			names = append(names, topic.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A topicSet is a bitmap that is copied on write, so that readers take no lock.
type topicSet struct{ words atomic.Pointer[[]uint64] }

func (s *topicSet) contains(topic *topicState) bool {
	words, word := s.words.Load(), topic.index/64
	return words != nil && word < uint(len(*words)) && (*words)[word]&(1<<(topic.index%64)) != 0
}

// add must not run concurrently with itself.
func (s *topicSet) add(topic *topicState) {
	var old []uint64
	if words := s.words.Load(); words != nil {
		old = *words
	}
	words := make([]uint64, max(uint(len(old)), topic.index/64+1))
	copy(words, old)
	words[topic.index/64] |= 1 << (topic.index % 64)
	s.words.Store(&words)
}
