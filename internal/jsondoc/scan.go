package jsondoc

import (
	"bytes"
	"sync"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// Append appends one JSON value without its white space or byte order mark.
// It leaves nothing that readers disagree on: of members with one name only
// the last stays, and half a surrogate pair or bytes that are not UTF-8 are
// refused. On error, which is a fault.Record, it returns dst at its original length.
func Append(dst, src []byte) ([]byte, error) {
	if len(src) > decode.MaxRow {
		return dst, decode.ErrRowSize
	}
	s := scanners.Get().(*scanner)
	s.src, s.out, s.copied = src, dst, 0
	if bytes.HasPrefix(src, []byte(byteOrderMark)) {
		s.copied = len(byteOrderMark)
	}
	end := s.value(s.space(s.copied), 0)
	if end != failed {
		if end = s.space(end); end < len(src) {
			s.fail(end, "more follows the value")
		}
	}
	err := s.err
	switch {
	case err != nil:
	case len(s.names.replaced) > 0:
		dst, err = Append(dst, s.names.withoutReplaced(src))
	default:
		dst = append(s.out, src[s.copied:]...)
	}
	s.release()
	return dst, err
}

// A scanner checks src and copies it to out in runs between white space. Its
// methods take the position to read from and return the next one, or failed.
//
// json.Compact misses what Append must refuse, and takes three times as long;
// BenchmarkAppend compares them.
type scanner struct {
	src, out []byte
	copied   int // src is in out up to here
	names    names
	err      error // gives a byte offset and no path, since names are payload
}

const failed = -1

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func (s *scanner) release() {
	s.src, s.out, s.err = nil, nil, nil
	s.names.reset()
	scanners.Put(s)
}

func (s *scanner) fail(i int, problem string) int {
	if i >= len(s.src) {
		problem = "the value is cut short"
	}
	s.err = fault.Record(fault.Malformed, "invalid JSON at byte %d: %s", i, problem)
	return failed
}

// at returns 0, which JSON allows nowhere, past the end.
func (s *scanner) at(i int) byte {
	if uint(i) < uint(len(s.src)) {
		return s.src[i]
	}
	return 0
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// space is small enough to be inlined, since most JSON has none.
func (s *scanner) space(i int) int {
	if i < len(s.src) && s.src[i] <= ' ' {
		return s.dropSpace(i)
	}
	return i
}

func (s *scanner) dropSpace(i int) int {
	s.out = append(s.out, s.src[s.copied:i]...)
	for isSpace(s.at(i)) {
		i++
	}
	s.copied = i
	return i
}

func (s *scanner) value(i, depth int) int {
	switch c := s.at(i); c {
	case '"':
		i, _ = s.text(i)
		return i
	case '{', '[':
		if depth == decode.MaxDepth {
			s.err = decode.ErrDepth
			return failed
		}
		if c == '{' {
			return s.object(i, depth+1)
		}
		return s.array(i, depth+1)
	case 't':
		return s.word(i, "true")
	case 'f':
		return s.word(i, "false")
	case 'n':
		return s.word(i, "null")
	}
	return s.number(i)
}

func (s *scanner) object(i, depth int) int {
	if i = s.space(i + 1); s.at(i) == '}' {
		return i + 1
	}
	first := len(s.names.open)
	for {
		if s.at(i) != '"' {
			return s.fail(i, "expected a name in double quotes")
		}
		end, escaped := s.text(i)
		if end == failed {
			return failed
		}
		s.names.add(s.src, i, end, escaped)
		if i = s.space(end); s.at(i) != ':' {
			return s.fail(i, "expected a colon")
		}
		if i = s.value(s.space(i+1), depth); i == failed {
			return failed
		}
		if i = s.space(i); s.at(i) != ',' {
			break
		}
		i = s.space(i + 1)
	}
	if s.at(i) != '}' {
		return s.fail(i, "expected a comma or the end of the object")
	}
	s.names.close(s.src, first)
	return i + 1
}

func (s *scanner) array(i, depth int) int {
	if i = s.space(i + 1); s.at(i) == ']' {
		return i + 1
	}
	for {
		if i = s.value(i, depth); i == failed {
			return failed
		}
		switch i = s.space(i); s.at(i) {
		case ',':
			i = s.space(i + 1)
		case ']':
			return i + 1
		default:
			return s.fail(i, "expected a comma or the end of the array")
		}
	}
}

func (s *scanner) word(i int, word string) int {
	end := i + len(word)
	if end > len(s.src) || string(s.src[i:end]) != word {
		return s.fail(i, "expected a value")
	}
	return end
}

func (s *scanner) number(i int) int {
	if s.at(i) == '-' {
		i++
	}
	switch c := s.at(i); {
	case c == '0':
		i++
	case c == 'N' || c == 'I':
		return s.fail(i, "expected a value; JSON has no NaN or Infinity")
	case c < '1' || c > '9':
		return s.fail(i, "expected a value")
	default:
		i = s.digits(i)
	}
	if s.at(i) == '.' {
		i = s.digits(i + 1)
	}
	if s.at(i)|0x20 == 'e' {
		if i++; s.at(i) == '+' || s.at(i) == '-' {
			i++
		}
		i = s.digits(i)
	}
	return i
}

// digits reads one or more.
func (s *scanner) digits(start int) int {
	src, i := s.src, start
	for i < len(src) && src[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return s.fail(i, "expected a digit")
	}
	return i
}
