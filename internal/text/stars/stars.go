// Package stars matches names against patterns whose only wildcard is *.
package stars

import "strings"

// Pattern is the literal parts between the stars. Unlike with path.Match, a
// star spans slashes, and the backslashes in systemd's names are plain text.
type Pattern []string

// New returns the pattern of a text.
func New(text string) Pattern { return strings.Split(text, "*") }

// Matches reports whether the pattern covers the whole name.
func (p Pattern) Matches(name string) bool {
	last := len(p) - 1
	if last == 0 {
		return name == p[0]
	}
	rest, ok := strings.CutPrefix(name, p[0])
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, p[i])
	}
	return ok && strings.HasSuffix(rest, p[last])
}
