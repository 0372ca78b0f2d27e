// Package table writes rows as plain text in aligned columns.
package table

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/usagebus/usagebus/internal/text/plain"
)

// chunkBytes is how much text Write gathers before it passes it on.
const chunkBytes = 64 << 10

// Column says how to show one part of a row of type R. It has either Text or Figure.
type Column[R any] struct {
	Title string
	// MinWidth keeps a column in place from one table to the next. A wider cell still widens the column.
	MinWidth int
	// Text returns a cell that is aligned left. It may come from a workload, as control characters are escaped.
	Text func(row R) string
	// Figure appends a cell that is aligned right. It is written as it is, so it must not hold a name.
	Figure func(dst []byte, row R) []byte
}

// Table is a layout for rows of type R. It has a line of titles if any column has a title.
type Table[R any] struct {
	Columns []Column[R]
	// Indent is the number of spaces before each line.
	Indent int
	// Gap is the number of spaces between columns. The default is two.
	Gap int
}

// Write writes the rows, with no spaces at the ends of lines. It asks for each
// cell twice, to measure it and then to write it, so that it holds no copy of the rows.
func (t Table[R]) Write(w io.Writer, rows []R) error {
	widths := t.measure(rows)
	var text, cell []byte
	if slices.ContainsFunc(t.Columns, func(c Column[R]) bool { return c.Title != "" }) {
		text = t.appendLine(text, widths, func(c *Column[R]) []byte { return []byte(plain.Terminal(c.Title)) })
	}
	for _, row := range rows {
		text = t.appendLine(text, widths, func(c *Column[R]) []byte {
			cell = c.appendCell(cell[:0], row)
			return cell
		})
		if len(text) >= chunkBytes {
			if _, err := w.Write(text); err != nil {
				return err
			}
			text = text[:0]
		}
	}
	_, err := w.Write(text)
	return err
}

// measure returns the width of each column.
func (t Table[R]) measure(rows []R) []int {
	widths := make([]int, len(t.Columns))
	var cell []byte
	for i, c := range t.Columns {
		widths[i] = max(c.MinWidth, Width(plain.Terminal(c.Title)))
		for _, row := range rows {
			cell = c.appendCell(cell[:0], row)
			widths[i] = max(widths[i], cellWidth(cell))
		}
	}
	return widths
}

func (t Table[R]) appendLine(dst []byte, widths []int, cellOf func(*Column[R]) []byte) []byte {
	dst = appendSpaces(dst, t.Indent)
	for i := range t.Columns {
		column := &t.Columns[i]
		cell := cellOf(column)
		padding := widths[i] - cellWidth(cell)
		if column.Text != nil {
			dst = append(dst, cell...)
			dst = appendSpaces(dst, padding)
		} else {
			dst = appendSpaces(dst, padding)
			dst = append(dst, cell...)
		}
		dst = appendSpaces(dst, cmp.Or(t.Gap, 2))
	}
	return append(bytes.TrimRight(dst, " "), '\n')
}

func (c *Column[R]) appendCell(dst []byte, row R) []byte {
	if c.Text != nil {
		return append(dst, plain.Terminal(c.Text(row))...)
	}
	return c.Figure(dst, row)
}

// Width returns how many cells of a terminal the text takes.
func Width(text string) int { return uniseg.StringWidth(text) }

// cellWidth is Width with a short cut for ASCII, which most cells are.
func cellWidth(cell []byte) int {
	for _, b := range cell {
		if b >= utf8.RuneSelf {
			return Width(string(cell))
		}
	}
	return len(cell)
}

func appendSpaces(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, ' ')
	}
	return dst
}
