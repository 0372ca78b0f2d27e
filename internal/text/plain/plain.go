// Package plain keeps the names that workloads choose from acting on what shows them.
package plain

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Terminal writes control characters, direction overrides and invalid UTF-8 as
// Go escapes, such as \x1b. The result is one line.
func Terminal(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if !unicode.IsGraphic(r) || !utf8.ValidString(char) {
			char = strings.Trim(strconv.QuoteToGraphic(char), `"`)
		}
		out.WriteString(char)
		s = s[size:]
	}
	return out.String()
}

// Cell returns the content of a CSV cell that a spreadsheet does not take for
// a formula, and that is safe on a terminal too. Quoting is left to encoding/csv.
func Cell(s string) string {
	s = Terminal(s)
	// Where the list separator is a semicolon, what follows one starts a cell too.
	parts := strings.Split(s, ";")
	for i, part := range parts {
		first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.IsSpace(r) }))
		if strings.ContainsRune("=+-@＝＋－＠", first) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
