package config

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
)

// Pattern is a regular expression over a whole name. The zero value matches nothing.
type Pattern struct {
	text  string
	whole *regexp.Regexp
}

// Decode implements envconfig.Decoder.
func (p *Pattern) Decode(text string) error {
	// Parsed alone first, so that a stray bracket cannot undo the anchors.
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err == nil {
		p.whole, err = regexp.Compile("^(?:" + text + ")$")
	}
	if err != nil {
		return fmt.Errorf(`use a regular expression such as prod\..* or orders|payments, with no lookahead (%w)`, err)
	}
	// A list with commas would match nothing, and so exclude nothing, without a word.
	if stray := strayLiteral(parsed); stray != "" {
		return fmt.Errorf(`it asks for %q, which no topic's name holds: put only | between names and one \ before a dot, as in orders|prod\..*`, stray)
	}
	p.text = text
	return nil
}

var notInTopicNames = regexp.MustCompile(`[^\w.-]`)

// strayLiteral returns a character that the expression spells out and no topic's name can hold.
func strayLiteral(re *syntax.Regexp) (stray string) {
	if re.Op == syntax.OpLiteral {
		return notInTopicNames.FindString(string(re.Rune))
	}
	for _, sub := range re.Sub {
		stray = cmp.Or(stray, strayLiteral(sub))
	}
	return stray
}

// Matches reports whether the pattern matches all of name.
func (p Pattern) Matches(name string) bool { return p.whole != nil && p.whole.MatchString(name) }

func (p Pattern) String() string { return p.text }
