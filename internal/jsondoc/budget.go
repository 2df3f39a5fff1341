package jsondoc

import (
	"errors"
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/protobridge/protobridge/internal/fault"
)

// What validating one value may cost. A step is one subschema applied to one value.
const (
	baseSteps    = 500_000
	stepsPerByte = 4
	patternTime  = time.Second
)

var (
	errSteps       = fault.Record(fault.Limit, "validation takes more than the limit of %d steps and %d for each byte", baseSteps, stepsPerByte)
	errPatternTime = fault.Record(fault.Limit, "validation spends more than the limit of %s on patterns that backtrack", patternTime)
)

// A budget stops a validation that would not end: a recursive oneOf doubles
// its work at each level of a value, and so can a pattern at each character.
// The validator cannot be cancelled, so its hooks leave it by a panic.
type budget struct {
	steps      int
	time       time.Duration
	explaining bool // the validator keeps a reason for each mismatch
	hooks      []*hook
}

type overspent struct{ err error }

func (b *budget) attach(compiler *jsonschema.Compiler) {
	compiler.UseRegexpEngine(b.compilePattern)
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL: "mem://registry/.budget",
		Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
			h := &hook{budget: b, schema: ctx.Enqueue(nil)}
			b.hooks = append(b.hooks, h)
			return h, nil
		},
	})
}

// validate returns how the value is invalid, or an error if that costs too much to know.
func (b *budget) validate(schema *jsonschema.Schema, value any, steps int, explaining bool) (invalid *jsonschema.ValidationError, err error) {
	b.steps, b.time, b.explaining = steps, patternTime, explaining
	defer func() {
		switch p := recover().(type) {
		case nil:
		case overspent:
			err = p.err
		default:
			panic(p)
		}
	}()
	invalid, _ = errors.AsType[*jsonschema.ValidationError](schema.Validate(value))
	return invalid, nil
}

// stepsAt makes a deep step count for more, since the validator copies its path.
func stepsAt(depth int) int { return 1 + depth/8 }

func (b *budget) spend(steps int) {
	if b.steps -= steps; b.steps < 0 {
		panic(overspent{errSteps})
	}
}

// compilePattern prefers Go's engine, which takes linear time. JSON Schema's
// patterns are ECMAScript, whose lookaround and backreferences need the other.
func (b *budget) compilePattern(pattern string) (jsonschema.Regexp, error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return linear, nil
	}
	re, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = patternTime
	return backtracking{re, b}, nil
}

type backtracking struct {
	*regexp2.Regexp
	budget *budget
}

func (p backtracking) MatchString(text string) bool {
	start := time.Now()
	matched, err := p.Regexp.MatchString(text)
	if p.budget.time -= time.Since(start); err != nil || p.budget.time < 0 {
		panic(overspent{errPatternTime})
	}
	return matched
}
