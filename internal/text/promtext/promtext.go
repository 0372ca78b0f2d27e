// Package promtext writes Prometheus's text format.
//
// It stands in for client_golang, which builds and sorts an object for every
// sample, and whose protobuf would add a sixth to every daemon's memory.
package promtext

import (
	"io"
	"strconv"
	"strings"
)

// ContentType is the HTTP header's value for this format.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// chunkBytes is how much text a Writer gathers before it passes it on.
const chunkBytes = 64 << 10

// Kind is a metric's type.
type Kind string

// The kinds.
const (
	Counter Kind = "counter"
	Gauge   Kind = "gauge"
	Untyped Kind = "untyped"
)

// Family is what the series of one metric name have in common.
type Family struct {
	Name string
	Kind Kind
	Help string
	// Constant holds labels that come before each series' own.
	Constant Labels
}

// Labels is the text between a series' braces.
type Labels []byte

var (
	valueEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)
	helpEscaper  = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
)

// With appends a label, as append does. It leaves out one with an empty value, which to Prometheus is the same.
func (l Labels) With(name, value string) Labels {
	if value == "" {
		return l
	}
	if len(l) > 0 {
		l = append(l, ',')
	}
	l = append(l, name...)
	l = append(l, `="`...)
	l = append(l, valueEscaper.Replace(value)...)
	return append(l, '"')
}

// Writer writes families one after another: call Reset, then Begin for each
// family and Sample for each of its series, and Flush at the end.
// A Writer that is used again keeps its buffers, and so allocates nothing.
type Writer struct {
	out  io.Writer
	err  error // the first that out returned
	text []byte

	family Family
	// opening is how the family's lines start, up to a series' own labels. It is empty until the first sample.
	opening []byte
	// described is the name in the last HELP line.
	described string
}

// Reset starts a new page, which goes to out.
func (w *Writer) Reset(out io.Writer) {
	*w = Writer{out: out, text: w.text[:0], opening: w.opening[:0]}
}

// Begin names the family of the samples that follow. A family without samples is left out.
// Families of one name must be adjacent, and share the description of the first.
func (w *Writer) Begin(family Family) {
	w.family = family
	w.opening = w.opening[:0]
}

// Sample writes one series of the current family.
func (w *Writer) Sample(labels Labels, value float64) {
	if len(w.opening) == 0 {
		w.startFamily()
	}
	text := w.text
	switch {
	case len(labels) > 0:
		text = append(text, w.opening...)
		text = append(text, labels...)
		text = append(text, "} "...)
	case len(w.family.Constant) > 0:
		text = append(text, w.opening[:len(w.opening)-len(",")]...)
		text = append(text, "} "...)
	default:
		text = append(text, w.family.Name...)
		text = append(text, ' ')
	}
	text = appendNumber(text, value)
	text = append(text, '\n')
	w.text = text
	if len(text) >= chunkBytes {
		_ = w.Flush() // The last Flush returns the error again.
	}
}

// Flush writes what is left, and returns the first error since Reset.
func (w *Writer) Flush() error {
	if w.err == nil {
		_, w.err = w.out.Write(w.text)
	}
	w.text = w.text[:0]
	return w.err
}

// startFamily does what is needed only once for all of a family's samples.
func (w *Writer) startFamily() {
	f := &w.family
	if w.described != f.Name {
		for _, part := range [...]string{"# HELP ", f.Name, " ", helpEscaper.Replace(f.Help), "\n# TYPE ", f.Name, " ", string(f.Kind), "\n"} {
			w.text = append(w.text, part...)
		}
		w.described = f.Name
	}
	w.opening = append(w.opening, f.Name...)
	w.opening = append(w.opening, '{')
	if len(f.Constant) > 0 {
		w.opening = append(w.opening, f.Constant...)
		w.opening = append(w.opening, ',')
	}
}

// appendNumber writes a whole number without an exponent, which is also faster.
func appendNumber(dst []byte, value float64) []byte {
	if whole := int64(value); float64(whole) == value {
		return strconv.AppendInt(dst, whole, 10)
	}
	return strconv.AppendFloat(dst, value, 'g', -1, 64)
}
