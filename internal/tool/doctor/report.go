package doctor

import (
	"fmt"
	"strings"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/internal/text/table"
)

const (
	lineWidth = 80
	// indent reaches past a check's verdict and topic, to its finding.
	indent = "                     "
)

// report is text for a terminal.
type report struct {
	text     strings.Builder
	failures int
}

func (r *report) heading(title string) {
	if r.text.Len() > 0 {
		r.text.WriteByte('\n')
	}
	r.wrap("", "  ", title)
}

func (r *report) ok(topic, finding string) { r.check("ok", topic, finding, "") }

// unknown is for what cannot be judged here.
func (r *report) unknown(topic, finding string) { r.check("-", topic, finding, "") }

// warn is for something that is left out while the rest works.
func (r *report) warn(topic, finding, remedy string) { r.check("warn", topic, finding, remedy) }

func (r *report) fail(topic, finding, remedy string) {
	r.failures++
	r.check("FAIL", topic, finding, remedy)
}

func (r *report) check(verdict, topic, finding, remedy string) {
	r.wrap(fmt.Sprintf("  %-4s  %-13s", verdict, topic), indent, finding)
	if remedy != "" {
		r.wrap(indent+"fix: ", indent+"     ", remedy)
	}
}

func (r *report) note(text string) { r.wrap("  ", "  ", text) }

// wrap writes text after the prefix first, and starts each further line with rest.
// It breaks at spaces, and inside a word that is longer than a line.
func (r *report) wrap(first, rest, text string) {
	r.text.WriteString(first)
	used := len(first)
	for i, word := range strings.Fields(plain.Terminal(text)) {
		if i > 0 && used+1+table.Width(word) > lineWidth {
			r.text.WriteString("\n" + rest)
			used = len(rest)
		} else if i > 0 {
			word = " " + word
		}
		for _, char := range word {
			size := table.Width(string(char))
			used += size
			if used > lineWidth {
				r.text.WriteString("\n" + rest)
				used = len(rest) + size
			}
			r.text.WriteRune(char)
		}
	}
	r.text.WriteByte('\n')
}
