package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// gutter holds a row's mark of trouble.
const gutter = 2

// area is room to draw in, and how much time its charts cover.
type area struct {
	width, height int
	zoom          int64
}

// kind describes one sort of row.
type kind[Row any] struct {
	columns []column[Row]
	sorted  string // the key of the column that it starts by
	all     func(*snapshot) []Row
	// identity tells a row from the others, across snapshots.
	identity func(*Row) target
	// about is where Enter leads, and what a scope is held against.
	about func(*Row) target
	// words are the texts that a filter looks in.
	words func(dst []string, row *Row) []string
	// group, if there is one, comes before the sorted column.
	group   func(*Row) int
	trouble func(*Row) trouble
	// preview, if there is one, fills the room under the list.
	preview func(*Row, area) []string
}

// query says which rows a list has, and in which order.
type query struct {
	scope    target
	filter   string
	sorted   int
	reversed bool
}

// listing is a [table] of any kind.
type listing interface {
	sortKeys() []string
	sortBy(q *query, key string) error
	load(s *snapshot, q query)
	len() int
	identity(row int) target
	about(row int) target
	// layout comes before the methods that draw.
	layout(s *snapshot, q query, width int)
	columnAt(x int) (column int, sortable bool)
	header(q query) string
	line(row int, chosen bool, zoom int64) string
	hasPreview() bool
	preview(row int, a area) []string
	cells() (rows [][]string, rightAligned []bool)
}

type table[Row any] struct {
	kind   *kind[Row]
	rows   []*Row
	keys   []sortKey[Row]
	places []placed
}

type sortKey[Row any] struct {
	group  int
	figure float64
	row    *Row
}

// sortKeys has one for each column, which is empty for a trend.
func (t *table[Row]) sortKeys() []string {
	keys := make([]string, len(t.kind.columns))
	for i := range keys {
		if c := &t.kind.columns[i]; c.trend == nil {
			keys[i] = c.key()
		}
	}
	return keys
}

// sortBy takes an empty key for the usual order.
func (t *table[Row]) sortBy(q *query, key string) error {
	keys := t.sortKeys()
	i := slices.Index(keys, cmp.Or(strings.ToLower(key), t.kind.sorted))
	if i < 0 {
		return fmt.Errorf("this view has no column %q; it has %s", key, strings.Join(strings.Fields(strings.Join(keys, " ")), ", "))
	}
	q.sorted, q.reversed = i, false
	return nil
}

func (t *table[Row]) load(s *snapshot, q query) {
	k, all, by := t.kind, t.kind.all(s), &t.kind.columns[q.sorted]
	terms := strings.Fields(strings.ToLower(q.filter))
	var words []string
	t.keys = t.keys[:0]
	for i := range all {
		row := &all[i]
		if q.scope != (target{}) && !q.scope.holds(k.about(row)) {
			continue
		}
		if len(terms) > 0 {
			if words = k.words(words[:0], row); !matches(words, terms) {
				continue
			}
		}
		key := sortKey[Row]{row: row}
		if k.group != nil {
			key.group = 2 * k.group(row)
		}
		if by.figure != nil {
			if key.figure = by.figure(row); !known(key.figure) {
				key.group, key.figure = key.group+1, 0
			}
		}
		t.keys = append(t.keys, key)
	}
	slices.SortFunc(t.keys, func(a, b sortKey[Row]) int { return t.compare(&a, &b, by, q.reversed) })
	t.rows = t.rows[:0]
	for i := range t.keys {
		t.rows = append(t.rows, t.keys[i].row)
	}
}

// compare puts the largest figure or the first text on top, and breaks ties the same way at every refresh.
func (t *table[Row]) compare(a, b *sortKey[Row], by *column[Row], reversed bool) int {
	if a.group != b.group {
		return a.group - b.group
	}
	order := cmp.Compare(b.figure, a.figure)
	if by.text != nil {
		order = strings.Compare(by.text(a.row), by.text(b.row))
	}
	if reversed {
		order = -order
	}
	if order != 0 {
		return order
	}
	x, y := t.kind.identity(a.row), t.kind.identity(b.row)
	if x.id != y.id {
		return strings.Compare(x.id, y.id)
	}
	return cmp.Or(strings.Compare(x.node, y.node), strings.Compare(x.tenant, y.tenant))
}

func (scope target) holds(t target) bool {
	return (scope.tenant == "" || scope.tenant == t.tenant) && (scope.node == "" || scope.node == t.node)
}

// matches reports whether each term is in some word, or in none if it starts with "!".
func matches(words, terms []string) bool {
	for _, term := range terms {
		term, negated := strings.CutPrefix(term, "!")
		found := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(word), term) })
		if found == negated && term != "" {
			return false
		}
	}
	return true
}

func (t *table[Row]) len() int                { return len(t.rows) }
func (t *table[Row]) identity(row int) target { return t.kind.identity(t.rows[row]) }
func (t *table[Row]) about(row int) target    { return t.kind.about(t.rows[row]) }

func (t *table[Row]) layout(s *snapshot, q query, width int) {
	t.places = arrange(t.kind.columns, t.rows, q.sorted, width-gutter-1, func(c *column[Row]) bool {
		return c.redundant != nil && c.redundant(s, q.scope)
	})
}

func (t *table[Row]) columnAt(x int) (column int, sortable bool) {
	x -= gutter
	for _, p := range t.places {
		if x -= p.width + 1; x < 0 {
			return p.index, t.kind.columns[p.index].trend == nil
		}
	}
	return 0, false
}

func (t *table[Row]) header(q query) string {
	cells := make([]string, len(t.places))
	for i, p := range t.places {
		c, mark := &t.kind.columns[p.index], ""
		if p.index == q.sorted {
			if mark = "▴"; (c.figure != nil) != q.reversed {
				mark = "▾"
			}
		}
		cells[i] = c.header(p.width, mark)
	}
	return spaces(gutter) + strings.Join(cells, " ")
}

func (t *table[Row]) line(row int, chosen bool, zoom int64) string {
	r := t.rows[row]
	cells := make([]string, len(t.places))
	for i, p := range t.places {
		cells[i] = t.kind.columns[p.index].cell(r, p.width, zoom)
	}
	mark := " "
	if t.kind.trouble != nil {
		mark = t.kind.trouble(r).mark()
	}
	if !chosen {
		return mark + " " + strings.Join(cells, " ")
	}
	// Only the texts are lit: a reversed sparkline would hang upside down.
	lit := 1
	for lit < len(cells) && t.kind.columns[t.places[lit].index].text != nil {
		lit++
	}
	return mark + selected.of(" "+ansi.Strip(strings.Join(cells[:lit], " "))+" ") + strings.Join(cells[lit:], " ")
}

func (t *table[Row]) hasPreview() bool                 { return t.kind.preview != nil }
func (t *table[Row]) preview(row int, a area) []string { return t.kind.preview(t.rows[row], a) }

func (level trouble) look() style {
	return [...]style{calm: faint, information: accent, warning: warm, critical: hot}[level]
}

func (level trouble) mark() string {
	if level == calm {
		return " "
	}
	return level.look().of("▲")
}
