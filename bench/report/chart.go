package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// A Chart compares rates in groups of bars. Each group has a scale of its own,
// and its first bar stands out.
type Chart struct {
	Title  string
	Series []string
	Groups []Group
}

// A Group has a rate for each of the chart's Series.
type Group struct {
	Name  string
	Rates []float64
}

const (
	chartWidth, margin = 720, 20
	barLeft, barWidth  = 190, 430
	barHeight, barStep = 18, 24
	headingStep        = 34
)

// SVG draws the chart, on a background of its own so that it reads on a dark page too.
func (c Chart) SVG() string {
	var b strings.Builder
	text := func(x, y int, style, content string) {
		fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, style, html.EscapeString(content))
	}
	y := margin + barHeight
	text(margin, y, `font-size="17" font-weight="bold"`, c.Title)
	for _, group := range c.Groups {
		y += headingStep
		text(margin, y, `font-weight="bold"`, group.Name)
		for i, rate := range group.Rates {
			y += barStep
			colour, width := "#9aa4b0", int(rate/slices.Max(group.Rates)*barWidth)
			if i == 0 {
				colour = "#1f6feb"
			}
			text(barLeft-10, y, `text-anchor="end"`, c.Series[i])
			fmt.Fprintf(&b, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"2\" fill=\"%s\"/>\n", barLeft, y-14, width, barHeight, colour)
			text(barLeft+width+8, y, `text-anchor="start"`, Count(rate))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img"
 font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" rx="6" fill="#ffffff"/>
%[4]s</svg>
`, chartWidth, y+margin, html.EscapeString(c.Title), &b)
}
