package protofile

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxBraces is far above the 31 levels of declarations that Protobuf allows.
// protocompile recurses over option values, and a full stack cannot be recovered from.
const maxBraces = 100

var errNesting = fmt.Errorf("braces are nested more than %d deep", maxBraces)

// scrub prepares a schema's text for protocompile, keeping every line and column.
//
// It turns the value of each custom option into 0. None bears on decoding, and
// registries accept values that protoc does not, such as lists and "\d".
// Likewise it drops `reserved`, where registries accept numbers beside names.
// It drops `optional` in a oneof, which is how some registries print proto3's.
// It also rewrites editions from 2024 on as 2023, which decodes alike.
func scrub(text string) ([]byte, error) {
	s := scanner{text: []byte(text)}
	var previous string
	braces, customOption, isLaterEdition := 0, false, false
	var isOneofBody [maxBraces + 1]bool // by the count of open braces
	var statement string                // its first token
	for s.next() {
		token, start := text[s.start:s.end], s.start
		startsStatement := strings.Contains("{;}", previous)
		if startsStatement {
			statement = token
		}
		switch {
		case token == "{" || token == "<":
			if braces++; braces > maxBraces {
				return nil, errNesting
			}
			isOneofBody[braces] = token == "{" && statement == "oneof"
		case token == "}" || token == ">":
			braces = max(0, braces-1)
		case token == "(":
			// Only an option's name and a method's type are in parentheses.
			customOption = true
		case token == "=" && customOption:
			s.zeroValue()
		case token == "=" && previous == "features":
			s.dropUnneededFeatures()
		case token == "=" && previous == "edition" && braces == 0:
			if isLaterEdition = s.next() && isAfter2023(text[s.start:s.end]); isLaterEdition {
				copy(s.text[s.start+1:], "2023")
			}
		case token == "optional" && startsStatement && isOneofBody[braces]:
			s.blank(start, s.end)
		case token == "reserved" && startsStatement && s.atLiteral():
			s.dropStatement()
			token = ";"
		case !isLaterEdition:
		case token == "option" && previous == "import":
			s.blank(start, s.end)
		case (token == "export" || token == "local") && s.atDeclaration():
			s.blank(start, s.end)
		}
		if token == "=" || token == ";" || token == "{" {
			customOption = false
		}
		previous = token
	}
	return s.text, nil
}

// isAfter2023 reports whether a string literal is a year from 2024 on.
func isAfter2023(literal string) bool {
	year, err := strconv.Atoi(strings.Trim(literal, `"'`))
	return err == nil && len(literal) == len(`"2023"`) && year > 2023
}

// A scanner splits Protobuf text into words, strings and single bytes.
type scanner struct {
	text       []byte
	start, end int // of the current token
}

func (s *scanner) next() bool {
	for s.end < len(s.text) {
		s.start = s.end
		switch rest := s.text[s.end:]; {
		case rest[0] <= ' ':
			s.end++
		case bytes.HasPrefix(rest, []byte("//")):
			s.skipPast("\n")
		case bytes.HasPrefix(rest, []byte("/*")):
			s.skipPast("*/")
		default:
			s.end += tokenLength(rest)
			return true
		}
	}
	return false
}

func (s *scanner) skipPast(closer string) {
	_, rest, _ := bytes.Cut(s.text[s.end+2:], []byte(closer))
	s.end = len(s.text) - len(rest)
}

func tokenLength(text []byte) int {
	n := 1
	switch first := text[0]; {
	case first == '"' || first == '\'':
		for ; n < len(text) && text[n] != first; n++ {
			if text[n] == '\\' {
				n++
			}
		}
		return min(n+1, len(text))
	case inWord(first):
		for n < len(text) && inWord(text[n]) {
			n++
		}
	}
	return n
}

func inWord(b byte) bool { return b == '_' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z' }

// zeroValue replaces the option value that follows, and stops before what ends it.
func (s *scanner) zeroValue() {
	start := s.end
	for depth := 0; s.next(); {
		switch b := s.text[s.start]; {
		case b == '{' || b == '[':
			depth++
		case depth > 0 && (b == '}' || b == ']'):
			depth--
		case depth == 0 && (b == ';' || b == ',' || b == ']' || b == '}'):
			s.end = s.start
			s.blank(start, s.end)
			if at := bytes.IndexByte(s.text[start:s.end], ' '); at >= 0 {
				s.text[start+at] = '0'
			}
			return
		}
	}
	s.blank(start, s.end) // nothing ends it, and the parser will say so
}

// dropUnneededFeatures keeps only neededOptions in the braces that follow, if
// any do. One feature that the compiler does not know would void the others.
func (s *scanner) dropUnneededFeatures() {
	if ahead := *s; !ahead.next() || ahead.text[ahead.start] != '{' {
		return
	}
	s.next()
	for depth := 1; s.next(); {
		switch token := string(s.text[s.start:s.end]); {
		case token == "{":
			depth++
		case token == "}":
			if depth--; depth == 0 {
				return
			}
		case depth == 1 && slices.Contains(neededOptions, "features."+token):
			s.next() // the colon
			s.next() // the value
			continue
		}
		s.blank(s.start, s.end)
	}
}

// dropStatement blanks from the current token to the next semicolon.
func (s *scanner) dropStatement() {
	start := s.start
	for s.next() {
		if s.text[s.start] == ';' {
			s.blank(start, s.end)
			return
		}
	}
}

func (s *scanner) blank(start, end int) {
	for i := start; i < end; i++ {
		if s.text[i] != '\n' {
			s.text[i] = ' '
		}
	}
}

// atDeclaration reports whether "message Name {" or "enum Name {" comes next.
func (s *scanner) atDeclaration() bool {
	ahead := *s
	ahead.next()
	keyword := string(ahead.text[ahead.start:ahead.end])
	return (keyword == "message" || keyword == "enum") && ahead.next() && ahead.next() && ahead.text[ahead.start] == '{'
}

// atLiteral reports whether a number or a string comes next.
func (s *scanner) atLiteral() bool {
	ahead := *s
	return ahead.next() && strings.IndexByte(`"'-0123456789`, ahead.text[ahead.start]) >= 0
}
