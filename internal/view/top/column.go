package top

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/internal/text/plain"
)

const (
	nameLeast  = 8
	nameMost   = 48
	trendLeast = 8
	trendMost  = 40
	gaugeLeast = 10
	gaugeMost  = 17

	measuredRows = 100
)

// column is one of three things: a text, a figure, or a trend, which a plain table leaves out.
type column[Row any] struct {
	title string
	// rank says when it is left out for lack of room: the highest first, and 0 never.
	rank int

	text func(*Row) string
	look func(*Row) style // if not normal

	figure func(*Row) float64
	unit   unit
	width  int
	// gauge gives the look of a bar that is drawn before a figure from 0 to 1.
	gauge func(ratio float64, cool style) style

	trend func(row *Row, width int, zoom int64) string

	// redundant says that every row has the same text, which the screen shows elsewhere.
	redundant func(*snapshot, target) bool
}

// key is the column's name for --sort.
func (c *column[Row]) key() string { return strings.ToLower(c.title) }

// placed is a column that has been given room.
type placed struct{ index, width, most int }

// arrange chooses the columns that fit, with the sorted one among them, and shares out the room that is left.
func arrange[Row any](columns []column[Row], rows []*Row, sorted, room int, hidden func(*column[Row]) bool) []placed {
	var places []placed
	for i := range columns {
		if c := &columns[i]; i == sorted || !hidden(c) {
			least, most := c.widths(rows)
			places = append(places, placed{i, least, most})
		}
	}
	rank := func(p placed) int {
		if p.index == sorted {
			return 0
		}
		return columns[p.index].rank
	}
	slices.SortStableFunc(places, func(a, b placed) int { return cmp.Compare(rank(a), rank(b)) })
	room++ // the last has no space after it
	for i, p := range places {
		if p.width+1 > room && rank(p) > 0 {
			places = places[:i]
			break
		}
		room -= p.width + 1
	}
	slices.SortFunc(places, func(a, b placed) int { return cmp.Compare(a.index, b.index) })

	// Whole names come before longer pictures.
	for _, texts := range [...]bool{true, false} {
		for grew := true; grew; {
			grew = false
			for i := range places {
				if p := &places[i]; room > 0 && p.width < p.most && (columns[p.index].text != nil) == texts {
					p.width, room, grew = p.width+1, room-1, true
				}
			}
		}
	}
	for i := range places {
		air := min(max(room, 0)/(len(places)-i), 3)
		if c := &columns[places[i].index]; c.trend == nil && c.gauge == nil {
			places[i].width, room = places[i].width+air, room-air
		}
	}
	places[0].width = max(1, places[0].width+min(room, 0))
	return places
}

func (c *column[Row]) widths(rows []*Row) (least, most int) {
	title := len(c.title) + 1 // for the sort mark
	switch {
	case c.trend != nil:
		return max(trendLeast, len(c.title)), trendMost
	case c.gauge != nil:
		return max(gaugeLeast, title), gaugeMost
	case c.figure != nil:
		return max(c.width, title), 0
	}
	most = title
	for i, row := range rows {
		// Further down, bytes are near enough to cells, and far quicker to count.
		if most = max(most, len(c.text(row))); i < measuredRows {
			most = max(most, widthOf(plain.Terminal(c.text(row))))
		}
	}
	most = min(most, max(nameMost, 4*c.width))
	return min(most, max(cmp.Or(c.width, nameLeast), title)), most
}

func (c *column[Row]) header(width int, mark string) string {
	look := faint
	if mark != "" {
		look = heading
	}
	if c.figure != nil {
		return padLeft(look.of(mark+c.title), width)
	}
	return padRight(look.of(clip(c.title+mark, width)), width)
}

func (c *column[Row]) cell(row *Row, width int, zoom int64) string {
	if c.trend != nil {
		return c.trend(row, width, zoom)
	}
	look := normal
	if c.look != nil {
		look = c.look(row)
	}
	if c.text != nil {
		return padRight(look.of(shorten(c.text(row), width)), width)
	}
	figure := c.figure(row)
	text := clip(c.unit.of(figure), width)
	if !known(figure) || figure == 0 {
		look = faint
	}
	if c.gauge == nil {
		return padLeft(look.of(text), width)
	}
	text = padLeft(c.gauge(figure, look).of(text), len(" 100%"))
	return padLeft(bar(figure, width-widthOf(text)-1, c.gauge(figure, good))+text, width)
}
