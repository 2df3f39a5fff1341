package config

import (
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Unknown returns, for each PROTOBRIDGE_ variable that is no setting, the
// nearest name that is. These are not errors: Kubernetes injects
// PROTOBRIDGE_PORT and others for a Service of that name.
func Unknown() map[string]string {
	var names []string
	all := settingsOf(&Config{})
	for _, s := range all {
		if names = append(names, prefix+s.name); s.takesFile(all) {
			names = append(names, prefix+s.name+"_FILE")
		}
	}
	nearest := map[string]string{}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if upper := strings.ToUpper(name); strings.HasPrefix(strings.TrimLeft(upper, "\uFEFF \t"), prefix) && !slices.Contains(names, name) {
			nearest[name] = slices.MinFunc(names, func(a, b string) int {
				return levenshtein.ComputeDistance(upper, a) - levenshtein.ComputeDistance(upper, b)
			})
		}
	}
	return nearest
}
