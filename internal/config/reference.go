package config

import (
	"fmt"
	"strings"
)

// Help returns every setting as --help shows it.
func Help() string {
	return reference("\n%s\n", func(name, fallback, meaning string) string {
		if fallback != "" {
			name += "=" + fallback
		}
		return fmt.Sprintf("  %s%s\n      %s\n", prefix, name, meaning)
	})
}

// Markdown returns every setting as the tables of docs/settings.md.
func Markdown() string {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, " _", ` \_`).Replace
	return reference("\n## %s\n\n| Name | Default | Meaning |\n|---|---|---|\n", func(name, fallback, meaning string) string {
		if fallback != "" {
			fallback = "`" + fallback + "`"
		}
		return fmt.Sprintf("| `%s` | %s | %s |\n", name, fallback, escape(meaning))
	})
}

func reference(heading string, entry func(name, fallback, meaning string) string) string {
	var text strings.Builder
	all := settingsOf(&Config{})
	for _, s := range all {
		if section := s.tag.Get("section"); section != "" {
			if strings.HasPrefix(s.name, "SINK_KAFKA_") { // the struct Kafka, and so its tag, is used twice
				section += " for a sink on another cluster"
			}
			fmt.Fprintf(&text, heading, section)
		}
		meaning := s.tag.Get("desc")
		if choices := s.choices(); choices != nil {
			meaning += " (" + strings.Join(choices, ", ") + ")"
		}
		if s.takesFile(all) {
			meaning += "; or from the file named by " + s.name + "_FILE"
		}
		text.WriteString(entry(s.name, s.tag.Get("default"), meaning))
	}
	return text.String()
}
