package resolve

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/resolve/protofile"
	"github.com/protobridge/protobridge/internal/source"
)

// FuzzFrame holds the frame parser against franz-go's, which knows the standard framing alone.
func FuzzFrame(f *testing.F) {
	file := must(protofile.Compile(`syntax = "proto3";
		message A { message B { message C { message D {} message E {} } } }
		message F { map<int32, int32> m = 1; message G {} message H {} }`, nil))
	for _, rest := range []string{"", "\x00\x08\x01", "\x02\x02", "\x04\x02\x02", "\x08\x00\x00\x00\x02", "\x01\x01", "\x03\x0a\x01F"} {
		f.Add(framed(1, rest), []byte{}, false)
		f.Add([]byte("\x08\x01"), append([]byte("\x010123456789abcdef"), rest...), true)
	}
	f.Fuzz(func(t *testing.T, value, header []byte, hasHeader bool) {
		prefixed, headers := value, []source.Header(nil)
		if hasHeader {
			prefixed = append([]byte{}, header...)
			headers = []source.Header{{Name: []byte(decode.ValueSchemaHeader), Value: prefixed}}
		}
		var read frame
		var chosen choice
		var body []byte
		err := read.read(value, headers, valueHeaders)
		if err == nil {
			chosen, body, err = chooseMessage(file, &read, protofile.CountEntries)
		}
		if err != nil {
			if cause, _ := fault.CauseOf(err); cause != fault.Frame {
				t.Fatalf("%v has the cause %q", err, cause)
			}
			return
		}
		if !bytes.HasSuffix(value, body) || hasHeader && len(body) != len(value) {
			t.Fatalf("the body %x is not the end of the value", body)
		}
		var peer sr.ConfluentHeader
		if read.id.isGUID() {
			guid := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, read.id.high), read.id.low)
			if !bytes.Equal(guid, prefixed[1:guidPrefix]) {
				t.Fatalf("got the GUID %s", read.id)
			}
		} else if id, rest, err := peer.DecodeID(prefixed); err != nil || uint32(id) != uint32(read.id.low) || !bytes.Equal(rest, read.rest) {
			t.Fatalf("got the id %s; the peer has %d, %v", read.id, id, err)
		}
		if name, _ := cutTypeName(read.rest); chosen.bare || len(read.rest) == 0 || file.Named(name) != nil {
			return
		}
		var path []int
		for d := protoreflect.Descriptor(chosen.message.Descriptor); d.Parent() != nil; d = d.Parent() {
			path = slices.Insert(path, 0, d.Index())
		}
		if want, rest, err := peer.DecodeIndex(read.rest, maxPath); err != nil || !slices.Equal(path, want) || !hasHeader && !bytes.Equal(rest, body) {
			t.Fatalf("got the path %v; the peer has %v, %v", path, want, err)
		}
	})
}
