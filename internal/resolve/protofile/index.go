package protofile

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// MapEntries says whether a producer counts the entry types that `map<>`
// implies when it numbers nested messages. Producers disagree.
type MapEntries string

// The readings of a nested index.
const (
	EitherReading MapEntries = "" // whichever names a message
	CountEntries  MapEntries = "count"
	SkipEntries   MapEntries = "skip"
)

// A Message is a message type that a frame can name.
type Message struct {
	Descriptor protoreflect.MessageDescriptor
	Number     int // its place in File.Messages
	nested     level
}

// A level is the messages of one scope in declared order, under each reading.
// A map entry that is counted is nil.
type level struct {
	counted, skipped []*Message
	// ordered says that a map follows a message. A registry prints fields first,
	// so only such a text shows where the maps stood in the producer's own file.
	ordered bool
}

func (f *File) index(source parsed, declared []*descriptorpb.DescriptorProto, built protoreflect.MessageDescriptors) (l level) {
	for i, proto := range declared {
		var message *Message
		if descriptor := built.Get(i); !descriptor.IsMapEntry() {
			message = &Message{Descriptor: descriptor, Number: len(f.Messages)}
			f.Messages = append(f.Messages, message)
			if _, taken := f.byName[descriptor.Name()]; taken {
				f.byName[descriptor.Name()] = nil
			} else {
				f.byName[descriptor.Name()] = message
			}
			message.nested = f.index(source, proto.NestedType, descriptor.Messages())
		}
		l.counted = append(l.counted, message)
		// Every producer counts an entry that the schema spells out.
		if !source.implied[proto] {
			l.skipped = append(l.skipped, message)
		} else if len(l.skipped) > 0 {
			l.ordered = true
		}
	}
	return l
}

// Named returns the one message with a name that lacks its scope, or nil.
func (f *File) Named(name []byte) *Message { return f.byName[protoreflect.Name(name)] }

// At returns the message that a frame's indexes name, or nil. If they could
// name several, it returns a second one as rival.
func (f *File) At(path []int32, entries MapEntries) (message, rival *Message) {
	var found meanings
	found.follow(&f.top, path, entries)
	if entries == EitherReading && len(path) > 1 {
		found.follow(&f.top, path, SkipEntries)
	}
	return found.first, found.second
}

// meanings are the first two messages that a path is found to name.
type meanings struct{ first, second *Message }

func (m *meanings) follow(scope *level, path []int32, entries MapEntries) {
	for _, message := range scope.candidates(int(path[0]), entries) {
		switch {
		case message == nil:
		case len(path) > 1:
			m.follow(&message.nested, path[1:], entries)
		case m.first == nil:
			m.first = message
		case m.second == nil && message != m.first:
			m.second = message
		}
	}
}

// candidates returns what an index of 0 or more may name. For EitherReading
// that is what a producer that counts could mean by it.
func (l *level) candidates(index int, entries MapEntries) []*Message {
	list, first := l.counted, index
	switch {
	case entries == SkipEntries:
		list = l.skipped
	case entries == EitherReading && (!l.ordered || len(l.skipped) == 1):
		// Any number of the maps may have stood before the message.
		list, first = l.skipped, max(0, index-(len(l.counted)-len(l.skipped)))
	}
	if first >= len(list) {
		return nil
	}
	return list[first : min(index, len(list)-1)+1]
}
