package jsondoc

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// maxDigits bounds the length and the exponent of a validated number. The
// validator works on exact fractions, where 1e999999 has a million digits.
const maxDigits = 1000

var errNumberSize = fault.Record(fault.Limit, "number is past the limit of PROTOBRIDGE_JSON_VALIDATE: %d characters, and an exponent of ±%[1]d", maxDigits)

// A treeBuilder makes the validator's input from text that is well formed and
// without white space. Unlike encoding/json it checks nothing twice, and its
// strings share one allocation.
type treeBuilder struct {
	// formatName gives a member's name as the path of an error shows it.
	formatName func(string) string

	objects int // built so far
	weight  int // the steps of one visit to each value

	text   []byte
	shared string // the same text
	pos    int
	err    error
	path   path
}

func (b *treeBuilder) build(text []byte) (any, error) {
	b.text, b.shared, b.pos = text, string(text), 0
	value := b.value(0)
	return value, b.path.wrap(b.err)
}

func (b *treeBuilder) value(depth int) any {
	if depth > decode.MaxDepth {
		b.err = decode.ErrDepth
		return nil
	}
	b.weight += stepsAt(depth)
	switch b.text[b.pos] {
	case '{':
		b.objects++
		object := map[string]any{}
		for b.more('}') {
			name := b.string()
			b.pos++
			if object[name] = b.value(depth + 1); b.err != nil {
				b.path.InField(b.formatName(name))
				break
			}
		}
		return object
	case '[':
		array := []any{}
		for b.more(']') {
			if array = append(array, b.value(depth+1)); b.err != nil {
				b.path.InItem(len(array) - 1)
				break
			}
		}
		return array
	case '"':
		return b.string()
	case 't':
		b.pos += len("true")
		return true
	case 'f':
		b.pos += len("false")
		return false
	case 'n':
		b.pos += len("null")
		return nil
	}
	return b.number()
}

// more steps over a bracket or comma, and reports whether a member or item follows.
func (b *treeBuilder) more(closing byte) bool {
	if b.text[b.pos] != closing {
		b.pos++
	}
	if b.text[b.pos] == closing {
		b.pos++
		return false
	}
	return true
}

func (b *treeBuilder) string() string {
	start := b.pos
	b.pos = skipString(b.text, start)
	if text := b.shared[start+1 : b.pos-1]; !strings.Contains(text, `\`) {
		return text
	}
	return string(Unquote(nil, b.text[start:b.pos]))
}

func (b *treeBuilder) number() json.Number {
	start, exponent := b.pos, 0
	for ; b.pos < len(b.text) && b.text[b.pos] != ',' && b.text[b.pos] != ']' && b.text[b.pos] != '}'; b.pos++ {
		if b.text[b.pos]|0x20 == 'e' {
			exponent = b.pos + 1
		}
	}
	if exponent != 0 {
		exponent, _ = strconv.Atoi(b.shared[exponent:b.pos]) // out of range, it gives the nearest int
	}
	if b.pos-start > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		b.err = errNumberSize
	}
	return json.Number(b.shared[start:b.pos])
}
