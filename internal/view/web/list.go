package web

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// pageRows bounds what the browser gets and draws, whatever the fleet's size.
const pageRows = 50

// query is a view's part of the page's URL.
type query struct {
	node, tenant, id string
	words            []string // all must occur in a row
	sort             string
	reversed         bool
	page             int // from 1
}

func parseQuery(values url.Values) query {
	page, _ := strconv.Atoi(values.Get("page"))
	return query{
		node: values.Get("node"), tenant: values.Get("tenant"), id: values.Get("id"),
		words: strings.Fields(strings.ToLower(values.Get("q"))),
		sort:  values.Get("sort"), reversed: values.Has("reverse"), page: page,
	}
}

func (q query) matches(texts ...string) bool {
	for _, word := range q.words {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) }) {
			return false
		}
	}
	return true
}

// rank is an item's place under one column: the largest number comes first, or the first text.
type rank struct {
	number float64
	text   string
}

// table says how one kind of item is sorted and shown.
type table[Item, Row any] struct {
	columns map[string]func(Item) rank
	usual   string              // the column to sort by if the query names none
	tie     func(a, b Item) int // keeps equal rows from changing places
	row     func(Item) Row
}

// list is one page of rows.
type list[Row any] struct {
	Rows   []Row  `json:"rows"`
	Total  int    `json:"total"`
	Offset int    `json:"offset"`
	Page   int    `json:"page"`
	Sort   string `json:"sort"`
}

func (t table[Item, Row]) list(items []Item, q query) (list[Row], error) {
	sort := cmp.Or(q.sort, t.usual)
	rankOf := t.columns[sort]
	if rankOf == nil {
		return list[Row]{}, fmt.Errorf("sort is %q, and must be one of %v", sort, slices.Sorted(maps.Keys(t.columns)))
	}
	type ranked struct {
		rank
		item Item
	}
	order := make([]ranked, len(items))
	for i, item := range items {
		order[i] = ranked{rankOf(item), item}
	}
	slices.SortFunc(order, func(a, b ranked) int {
		if by := cmp.Or(cmp.Compare(b.number, a.number), strings.Compare(a.text, b.text)); by != 0 {
			return by
		}
		return t.tie(a.item, b.item)
	})
	if q.reversed {
		slices.Reverse(order)
	}
	l, shown := pageOf[Row](order, q)
	l.Sort = sort
	for _, r := range shown {
		l.Rows = append(l.Rows, t.row(r.item))
	}
	return l, nil
}

// pageOf returns a list with no rows yet, and the items for them. Past the last page comes the last.
func pageOf[Row, Item any](items []Item, q query) (list[Row], []Item) {
	page := max(1, min(q.page, (len(items)+pageRows-1)/pageRows))
	offset := (page - 1) * pageRows
	return list[Row]{Rows: []Row{}, Total: len(items), Offset: offset, Page: page}, items[offset:min(offset+pageRows, len(items))]
}
