package avro_test

import (
	"encoding/binary"
	"errors"
	"testing"

	twmb "github.com/twmb/avro"

	"github.com/protobridge/protobridge/internal/avro"
)

func TestValuesBackToBack(t *testing.T) {
	record := parse(t, recordOf(fieldOf("n", `"long"`), fieldOf("s", `["null","string"]`), fieldOf("a", arrayOf(suit)), fieldOf("e", `"Suit"`)))
	body := wire(-7, 1, "hi", 2, 0, 1, 0, 1)
	want := map[string]struct {
		long int64
		text string
		size int
	}{"n": {long: -7, size: 1}, "s": {text: "hi", size: 4}, "a": {size: 4}, "e": {size: 1}}
	rest := body
	for name, schema := range record.Fields() {
		v, size, err := schema.Next(rest)
		if w := want[name]; err != nil || v.Long != w.long || string(v.Bytes) != w.text || size != w.size || (schema.Items() != nil) != (name == "a") {
			t.Fatalf("%s: got %+v of size %d, %v", name, v, size, err)
		}
		for cut := range size {
			if _, _, err := schema.Next(rest[:cut]); !errors.Is(err, avro.ErrShort) {
				t.Errorf("%s, cut at %d: %v", name, cut, err)
			}
		}
		rest = rest[size:]
	}

	plan, err := avro.Compile(record, nil, avro.Options{})
	if err != nil {
		t.Fatal(err)
	}
	text, size, err := plan.AppendNext(nil, append(body, body...))
	if string(text) != `{"n":-7,"s":"hi","a":["HEARTS","CLUBS"],"e":"CLUBS"}` || size != len(body) || len(rest) > 0 {
		t.Errorf("got %s of size %d, %v", text, size, err)
	}
}

func TestFingerprintOfTypesThatAreNamedAgain(t *testing.T) {
	for _, text := range []string{linked, `{"type":"record","name":"R","namespace":"a","doc":"x","fields":[` + fieldOf("a", suit) + `,` + fieldOf("b", `"Suit"`) + `]}`} {
		if got, want := parse(t, text).Fingerprint(), binary.BigEndian.Uint64(twmb.MustParse(text).Fingerprint(twmb.NewRabin())); got != want {
			t.Errorf("%s: got %x, want %x", text, got, want)
		}
	}
}
