package report

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/schema"
)

// totalLabel names a table's last row.
const totalLabel = "(total)"

// Report says who used what.
type Report struct {
	*Basis
	// Rows are in the order of time, and then of CPU used. Each period ends with what is unattributed.
	Rows  []*Row
	Total Amounts
}

// Row is what some workloads used.
type Row struct {
	// Period is the hour, day or month, or empty if the query has no Per.
	Period string
	Key    *Key
	Amounts
}

// Run makes a report. Holes and damage are no error here: see [Basis.Err].
func Run(ctx context.Context, q Query) (*Report, error) {
	q, err := q.checked(Tenant)
	if err != nil {
		return nil, err
	}
	sums, basis, err := read(ctx, &scan{query: q}, func() usageTally { return usageTally{} })
	if err != nil {
		return nil, err
	}
	r := &Report{Basis: basis}
	for _, b := range slices.SortedFunc(maps.Keys(sums), func(a, b bucket) int { return cmp.Compare(a.order, b.order) }) {
		r.Rows = append(r.Rows, slices.SortedFunc(maps.Values(sums[b].rows), mostCPUFirst)...)
		r.Rows = append(r.Rows, sums[b].unattributed(b, q.By)...)
		delete(sums, b)
	}
	for _, row := range r.Rows {
		r.Total.merge(&row.Amounts)
	}
	for resource, total := range r.Total.resources {
		r.seen[resource] = total.used.IsKnown() || total.allocated.IsKnown()
	}
	return r, nil
}

func mostCPUFirst(a, b *Row) int {
	if order := cmp.Compare(b.resources[schema.CPU].used.OrZero(), a.resources[schema.CPU].used.OrZero()); order != 0 {
		return order
	}
	return a.Key.compare(b.Key)
}

type usageTally map[bucket]*bucketSums

type bucketSums struct {
	rows  map[*Key]*Row
	nodes map[string]*nodeSums
}

type nodeSums struct{ own, workloads Amounts }

func (t usageTally) add(key *Key, p piece) {
	sums := entry(t, p.bucket, func() *bucketSums { return &bucketSums{map[*Key]*Row{}, map[string]*nodeSums{}} })
	used, node := amountsOf(p), entry(sums.nodes, p.Node, zero)
	if key == nil {
		node.own.merge(&used)
		return
	}
	node.workloads.merge(&used)
	entry(sums.rows, key, func() *Row { return &Row{Period: p.bucket.label, Key: key} }).merge(&used)
}

func (t usageTally) merge(later usageTally) {
	for b, theirs := range later {
		ours := t[b]
		if ours == nil {
			t[b] = theirs
			continue
		}
		for key, row := range theirs.rows {
			entry(ours.rows, key, func() *Row { return &Row{Period: b.label, Key: key} }).merge(&row.Amounts)
		}
		for name, node := range theirs.nodes {
			sums := entry(ours.nodes, name, zero)
			sums.own.merge(&node.own)
			sums.workloads.merge(&node.workloads)
		}
	}
}

// unattributed returns what the nodes used beyond their workloads: one row, or one for each node if rows go by node.
func (s *bucketSums) unattributed(b bucket, by []Dimension) (rows []*Row) {
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		var key Key
		for i, dimension := range by {
			key[i] = schema.Unattributed
			if dimension == Node && len(by) > 1 {
				key[i] = name
			}
		}
		if len(rows) == 0 || *rows[len(rows)-1].Key != key {
			rows = append(rows, &Row{Period: b.label, Key: &key})
		}
		rows[len(rows)-1].addUnattributed(&s.nodes[name].own, &s.nodes[name].workloads)
	}
	return rows
}

// Write writes the report. Only a table has the total and the notes, so that the others' rows can be summed.
func (r *Report) Write(w io.Writer, format Format) error {
	rows := r.Rows
	if format == Table && len(rows) > 0 {
		rows = append(slices.Clip(rows), &Row{Key: &Key{totalLabel}, Amounts: r.Total})
	}
	return sheet[Row]{r.columns(), rows, r.Notes()}.write(w, format)
}

func (r *Report) columns() (columns []column[Row]) {
	if r.Query.Per != "" {
		columns = append(columns, column[Row]{name: "period", text: func(row *Row) string { return row.Period }})
	}
	columns = append(columns, keyColumns(&r.Query, func(row *Row) *Key { return row.Key })...)
	add := func(name, heading string, unit unit, number func(*Row) (float64, bool)) {
		columns = append(columns, column[Row]{name: name, heading: heading, unit: unit, number: number})
	}
	for _, resource := range r.resources() {
		prefix := resource.String() + "_"
		suffix := strings.ToLower(resources[resource].BilledUnit) + "_hours"
		hours := func(n usagelog.Number) (float64, bool) { return billedHours(resource, n.OrZero()), n.IsKnown() }
		add(prefix+suffix, "", decimal, func(row *Row) (float64, bool) { return hours(row.resources[resource].used) })
		add(prefix+"alloc_"+suffix, prefix+"alloc", decimal, func(row *Row) (float64, bool) { return hours(row.resources[resource].allocated) })
		add(prefix+"efficiency", prefix+"eff", percent, func(row *Row) (float64, bool) { return row.resources[resource].efficiency() })
	}
	add("mem_peak_bytes", "mem_peak", byteCount, func(row *Row) (float64, bool) { return row.memPeak.Get() })
	for i, counter := range usagelog.ReportedCounters {
		heading, shownAs := strings.TrimSuffix(counter.String(), "_bytes"), byteCount
		if counter == schema.OOMKills {
			heading, shownAs = "ooms", count
		}
		add(counter.String(), heading, shownAs, func(row *Row) (float64, bool) { return row.rises[i].Get() })
	}
	if prices := r.Query.Prices; prices.PerHour != (schema.PerResource{}) {
		add("cost", "", decimal, func(row *Row) (float64, bool) { return prices.Cost(&row.Amounts), true })
	}
	return columns
}
