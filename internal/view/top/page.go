package top

import (
	"slices"
	"strings"
)

// tab is one of the views.
type tab struct {
	name    string
	empty   string // what it says with no rows
	listing func() listing
}

const containersTab, alertsTab = 0, 3

var tabs = [...]tab{
	{"Containers", "No container is running here.", func() listing { return &table[container]{kind: &containerKind} }},
	{"Tenants", "No tenant uses anything yet.", func() listing { return &table[tenant]{kind: &tenantKind} }},
	{"Nodes", "No node is publishing.", func() listing { return &table[node]{kind: &nodeKind} }},
	{"Alerts", "No alert is firing.", func() listing { return &table[alert]{kind: &alertKind} }},
	{"Events", "No container has started, ended or been killed lately.", func() listing { return &table[event]{kind: &eventKind} }},
}

func tabNamed(name string) int {
	return max(0, slices.IndexFunc(tabs[:], func(t tab) bool { return strings.EqualFold(t.name, name) }))
}

// page is a list with a cursor or, if its scope has an id, the detail of one container.
type page struct {
	listing
	query
	title, empty   string
	cursor, offset int
	// chosen is the row that the cursor follows, once it has been moved.
	chosen target
}

func newPage(tab int, scope target) *page {
	p := &page{listing: tabs[tab].listing(), query: query{scope: scope}, empty: tabs[tab].empty}
	_ = p.sortBy(&p.query, "") // every kind has its usual column
	return p
}

func (p *page) isDetail() bool { return p.scope.id != "" }

// reload keeps the cursor on its row while that stays on the screen, and otherwise on its line.
func (p *page) reload(s *snapshot, width, rows int) {
	if p.isDetail() {
		return
	}
	p.load(s, p.query)
	p.layout(s, p.query, width)
	if p.chosen != (target{}) {
		for row := p.offset; row < min(p.offset+rows, p.len()); row++ {
			if p.identity(row) == p.chosen {
				p.cursor = row
			}
		}
		p.moveTo(p.cursor)
	}
}

func (p *page) moveTo(row int) {
	if p.isDetail() {
		p.offset = row
	} else if p.cursor = max(0, min(row, p.len()-1)); p.len() > 0 {
		p.chosen = p.identity(p.cursor)
	}
}

func (p *page) moveBy(rows int) {
	if p.isDetail() {
		p.offset += rows
	} else {
		p.moveTo(p.cursor + rows)
	}
}

func (p *page) rewind() { p.cursor, p.offset, p.chosen = 0, 0, target{} }

// scroll brings the cursor into a window of so many rows.
func (p *page) scroll(rows int) {
	p.offset = max(0, min(p.offset, p.cursor, p.len()-rows), p.cursor-rows+1)
}

// shiftSort goes to the next column that can be sorted, to the left or the right.
func (p *page) shiftSort(step int) {
	keys := p.sortKeys()
	for p.reversed = false; ; {
		if p.sorted = (p.sorted + step + len(keys)) % len(keys); keys[p.sorted] != "" {
			return
		}
	}
}
