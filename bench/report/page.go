package report

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
)

const (
	marker    = "<!-- The rest is generated: go -C bench run . -update -->\n"
	pageName  = "performance.md"
	chartName = "performance.svg"
)

// Update writes the chart into dir, and replaces what follows the marker in the page there.
func Update(dir, setting string, chart Chart, tables []Table) error {
	path := filepath.Join(dir, pageName)
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page, _, found := strings.Cut(string(old), marker)
	if !found {
		return fmt.Errorf("%s lacks the line %s", path, marker)
	}
	page += fmt.Sprintf("%s\n## Figures\n\n%s![%s](%s)\n\n", marker, setting, chart.Title, chartName)
	for _, table := range tables {
		page += table.String()
	}
	if err := os.WriteFile(filepath.Join(dir, chartName), []byte(chart.SVG()), 0o644); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.TrimSuffix(page, "\n")), 0o644)
}

// Setting says in Markdown how and where the figures are taken.
func Setting(args []string, broker string) string {
	return fmt.Sprintf("- Command: `%s`\n- Hardware: %d cores%s\n- Software: %s on %s/%s, with %s\n\n",
		strings.Join(append([]string{"go -C bench run ."}, args...), " "), runtime.NumCPU(), hardware(),
		runtime.Version(), runtime.GOOS, runtime.GOARCH, broker)
}

// hardware returns what /proc tells of the processor and the memory.
func hardware() (text string) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return ""
	}
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
		text = " of " + cpus[0].ModelName
	}
	if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
		text += fmt.Sprintf(", %.0f GiB of memory", float64(*memory.MemTotalBytes)/(1<<30))
	}
	return text
}
