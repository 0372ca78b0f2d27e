package report

import (
	"bufio"
	"bytes"
	"cmp"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"

	"github.com/usagebus/usagebus/internal/text/plain"
)

// unit says how a table shows a number.
type unit uint8

const (
	decimal unit = iota
	cores
	count
	byteCount
	percent
)

// writeTable makes each cell twice, to measure and to write it, where a tabwriter would hold them all.
func (s sheet[R]) writeTable(out *bufio.Writer) {
	decimals, widths := make([]int, len(s.columns)), make([]int, len(s.columns))
	var cell, line []byte
	for i, c := range s.columns {
		decimals[i], widths[i] = s.decimals(c), len(c.appendCell(nil, nil, 0))
		for _, row := range s.rows {
			cell = c.appendCell(cell[:0], row, decimals[i])
			widths[i] = max(widths[i], width(cell))
		}
	}
	writeRow := func(row *R) {
		line = line[:0]
		for i, c := range s.columns {
			cell = c.appendCell(cell[:0], row, decimals[i])
			if padding := widths[i] - width(cell); c.text != nil {
				line = pad(append(line, cell...), padding+2)
			} else {
				line = pad(append(pad(line, padding), cell...), 2)
			}
		}
		_, _ = out.Write(append(bytes.TrimRight(line, " "), '\n'))
	}
	if len(s.rows) > 0 {
		writeRow(nil)
		for _, row := range s.rows {
			writeRow(row)
		}
		_ = out.WriteByte('\n')
	}
	for _, note := range s.notes {
		_, _ = out.WriteString(note + "\n")
	}
}

// decimals gives a column's highest number five digits, so that a minute shows as well as a month.
func (s sheet[R]) decimals(c column[R]) int {
	if c.number == nil || c.unit != decimal {
		return 0
	}
	highest := 0.0
	for _, row := range s.rows {
		value, _ := c.number(row)
		highest = max(highest, value)
	}
	return int(min(max(4-math.Floor(math.Log10(highest)), 2), 6))
}

// appendCell writes a row's cell or, for no row, the heading.
func (c *column[R]) appendCell(dst []byte, row *R, decimals int) []byte {
	if row == nil {
		return append(dst, cmp.Or(c.heading, c.name)...)
	}
	if c.text != nil {
		return append(dst, cmp.Or(plain.Terminal(c.text(row)), "-")...)
	}
	switch value, known := c.number(row); {
	case !known:
		return append(dst, '-')
	case c.unit == byteCount:
		return append(dst, humanize.IBytes(uint64(value))...)
	case c.unit == percent:
		return append(strconv.AppendFloat(dst, 100*value, 'f', 1, 64), '%')
	case c.unit == cores:
		return strconv.AppendFloat(dst, value, 'f', 3, 64)
	default:
		return strconv.AppendFloat(dst, value, 'f', decimals, 64)
	}
}

func width(cell []byte) int {
	if utf8.RuneCount(cell) == len(cell) {
		return len(cell)
	}
	return uniseg.StringWidth(string(cell))
}

func pad(dst []byte, spaces int) []byte {
	for range spaces {
		dst = append(dst, ' ')
	}
	return dst
}
