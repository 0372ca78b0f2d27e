package doctor

import (
	"fmt"
	"strings"

	"golang.org/x/text/width"

	"github.com/usagebus/usagebus/internal/text/plain"
)

const (
	columns = 80
	indent  = "                     " // up to a check's finding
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

// separated returns the text for use after another report's.
func (r *report) separated() string {
	if r.text.Len() == 0 {
		return ""
	}
	return "\n" + r.text.String()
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

// row takes no text of a workload's.
func (r *report) row(format string, cells ...any) { fmt.Fprintf(&r.text, "  "+format+"\n", cells...) }

// wrap breaks at spaces, and inside a word that is longer than a line.
func (r *report) wrap(first, rest, text string) {
	r.text.WriteString(first)
	used := len(first)
	for i, word := range strings.Fields(plain.Terminal(text)) {
		if i > 0 && used+1+cells(word) > columns {
			r.text.WriteString("\n" + rest)
			used = len(rest)
		} else if i > 0 {
			word = " " + word
		}
		for _, char := range word {
			size := cells(string(char))
			if used += size; used > columns {
				r.text.WriteString("\n" + rest)
				used = len(rest) + size
			}
			r.text.WriteRune(char)
		}
	}
	r.text.WriteByte('\n')
}

func cells(text string) (count int) {
	for _, char := range text {
		count++
		if kind := width.LookupRune(char).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			count++
		}
	}
	return count
}
