package top

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/schema"
)

// fact is a name and a text, neither of them safe yet.
type fact struct{ name, text string }

// flow sets facts like the words of a paragraph, and leaves out the empty ones.
func flow(facts []fact, width int) []string {
	var lines []string
	for _, f := range facts {
		if f.text == "" {
			continue
		}
		name, text := plain.Terminal(f.name), plain.Terminal(f.text)
		item := faint.of(name) + " " + text
		if end := len(lines) - 1; end >= 0 && widthOf(lines[end])+3+widthOf(item) <= width {
			lines[end] += "   " + item
		} else {
			lines = append(lines, strings.Split(ansi.HardwrapWc(item, width, true), "\n")...)
		}
	}
	return lines
}

// titled draws under a rule that has a name in it.
func titled(name string, a area, draw func(area) []string) []string {
	name = " " + shorten(name, a.width-6) + " "
	a.height--
	return append([]string{faint.of("─") + bold.of(name) + faint.of(strings.Repeat("─", max(0, a.width-1-widthOf(name))))}, draw(a)...)
}

// detail is the page of one container. It can be longer than the area.
func detail(s *snapshot, c *container, a area) []string {
	m := c.sample
	facts := []fact{
		{"name", c.name}, {"tenant", c.tenant}, {"node", c.node}, {"id", c.id}, {"runtime", m.Runtime}, {"age", seconds.of(c.age)},
		{"group", m.Group}, {"image", m.Image}, {"cgroup", m.Cgroup},
	}
	for _, label := range m.Labels {
		facts = append(facts, fact{label.Key, label.Value})
	}
	lines := flow(facts, a.width)
	for i := range s.alerts {
		if al := &s.alerts[i]; al.trouble != calm && al.about.id == c.id && al.about.node == c.node {
			lines = append(lines, al.trouble.look().of("▲ "+plain.Terminal(al.Alert.Alert))+" "+plain.Terminal(al.Annotations["summary"]))
		}
	}
	lines = append(lines, "")
	fields := append([]string{""}, measures(&m.Values, a.width)...)
	a.height = min(max(a.height-len(lines)-len(fields), previewLeast), previewMost)
	return slices.Concat(lines, c.sideBySide(a), fields)
}

// measures lists every field of a sample under its name on the wire, which rules use too.
func measures(values *schema.Values, width int) []string {
	const nameWidth, figureWidth, gap = 22, 7, 3
	var cells []string
	for field, figure := range values.All() {
		text := exact(figure)
		switch d := field.Definition(); {
		case d.Unit == "bytes":
			text = bytes(figure)
		case d.Unit == "µs":
			text = cpuTime(figure / 1e6)
		case d.Kind != schema.Real:
			text = count(figure)
		}
		cells = append(cells, faint.of(field.String())+" "+padLeft(text, nameWidth+figureWidth-len(field.String())-1))
	}
	across := max(1, (width+gap)/(nameWidth+figureWidth+gap))
	lines := make([]string, (len(cells)+across-1)/across)
	for i, cell := range cells {
		line := &lines[i%len(lines)]
		*line = padRight(*line, i/len(lines)*((width+gap)/across)) + cell
	}
	return lines
}
