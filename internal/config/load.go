package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"github.com/kelseyhightower/envconfig"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/secret"
)

const (
	envPrefix = "PROTOBRIDGE"
	prefix    = envPrefix + "_"
)

// Needs says which settings a command cannot do without.
type Needs struct {
	// Source is false for a command that reads no topic of the user's.
	Source bool
	// DefaultSink stands in for an unset SINK; if "", SINK is required.
	DefaultSink string
}

// Load reads the environment, and tidies it on the way. It reports every bad
// value, each as a fault.Setup, and registers the secrets with package secret.
func Load(needs Needs) (*Config, error) {
	c := &Config{}
	l := &loader{bad: map[string]bool{}}
	all := settingsOf(c)
	for _, s := range all {
		l.tidy(s, all)
	}
	for {
		// envconfig stops at a bad value, so each is noted and then left out.
		err := envconfig.Process(envPrefix, c)
		parse, ok := errors.AsType[*envconfig.ParseError](err)
		if !ok {
			l.errs = append(l.errs, err)
			break
		}
		l.refuse(strings.TrimPrefix(parse.KeyName, prefix), parse.Value, "%w", parse.Err)
		_ = os.Unsetenv(parse.KeyName)
	}
	c.check(l, needs)
	return c, errors.Join(l.errs...)
}

// loader gathers the bad values, at most one for each setting.
type loader struct {
	errs []error
	bad  map[string]bool
}

func (l *loader) fail(name, format string, args ...any) {
	if !l.bad[name] {
		l.bad[name] = true
		l.errs = append(l.errs, fault.Setup(name, format, args...))
	}
}

func (l *loader) refuse(name, value, allowed string, args ...any) {
	l.fail(name, "%q is not allowed: %w", secret.MaskValue(value), fmt.Errorf(allowed, args...))
}

// tidy rewrites a variable as envconfig expects it, and unsets an empty one.
func (l *loader) tidy(s setting, all []setting) {
	value := os.Getenv(prefix + s.name)
	if path := unquote(os.Getenv(prefix + s.name + "_FILE")); path != "" && s.takesFile(all) {
		if value != "" {
			l.fail(s.name, "is set, and so is %s%s_FILE: use one", prefix, s.name)
		}
		content, err := ReadText(path)
		if value = string(content); err != nil {
			l.fail(s.name+"_FILE", "%w", err)
		} else if strings.TrimSpace(value) == "" {
			l.fail(s.name+"_FILE", "%s is empty", path)
		}
		l.bad[s.name] = l.bad[s.name] || l.bad[s.name+"_FILE"]
	}
	switch s.tag.Get("secret") {
	case "true":
		value = strings.TrimRight(value, "\r\n") // spaces and quotes may be part of a password
		secret.Add(value)
	default:
		value = unquote(value)
	}
	if choices := s.choices(); choices != nil && value != "" {
		value = l.choose(s.name, value, choices)
	}
	if value == "" {
		_ = os.Unsetenv(prefix + s.name)
	} else if err := os.Setenv(prefix+s.name, value); err != nil {
		l.fail(s.name, "must be text: %w", err)
	}
}

func (l *loader) choose(name, value string, choices []string) string {
	plain := strings.NewReplacer("-", "_", " ", "_").Replace
	for _, choice := range choices {
		if strings.EqualFold(plain(choice), plain(value)) {
			return choice
		}
	}
	l.refuse(name, value, "use one of %s", strings.Join(choices, ", "))
	return ""
}

// unquote drops the spaces and quotes that env files pass on as written.
func unquote(value string) string {
	value = strings.TrimSpace(value)
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return strings.TrimSpace(value[1 : n-1])
	}
	return value
}

// setting is a field of Config under the name that envconfig gives it.
type setting struct {
	name string // without the prefix
	tag  reflect.StructTag
}

// settingsOf lists the settings in order. envconfig shows its names only to a template.
func settingsOf(c *Config) (all []setting) {
	note := func(key string, tag reflect.StructTag) string {
		all = append(all, setting{name: strings.TrimPrefix(key, prefix), tag: tag})
		return ""
	}
	list := template.Must(template.New("").Funcs(template.FuncMap{"note": note}).Parse("{{range .}}{{note .Key .Tags}}{{end}}"))
	if err := envconfig.Usaget(envPrefix, c, io.Discard, list); err != nil {
		panic(err) // Config and the template are fixed
	}
	return all
}

func (s setting) choices() []string {
	if choices := s.tag.Get("choices"); choices != "" {
		return strings.Split(choices, ",")
	}
	return nil
}

// takesFile reports whether NAME_FILE is read once in place of this secret,
// which is so unless NAME_FILE is a setting of its own.
func (s setting) takesFile(all []setting) bool {
	return s.tag.Get("secret") != "" && !slices.ContainsFunc(all, func(other setting) bool { return other.name == s.name+"_FILE" })
}
