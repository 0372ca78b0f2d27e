package report

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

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
	return r, nil
}

func mostCPUFirst(a, b *Row) int {
	if order := cmp.Compare(b.values[CPUCoreSeconds], a.values[CPUCoreSeconds]); order != 0 {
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

// unattributed returns what the nodes used beyond their workloads. A node's counters are
// coarser than a cgroup's, so only the whole difference is kept from going below zero.
func (s *bucketSums) unattributed(b bucket, by []Dimension) (rows []*Row) {
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		var key Key
		for i, dimension := range by {
			if key[i] = schema.Unattributed; dimension == Node && len(by) > 1 {
				key[i] = name
			}
		}
		if len(rows) == 0 || *rows[len(rows)-1].Key != key {
			rows = append(rows, &Row{Period: b.label, Key: &key})
		}
		for amount := range OOMKills + 1 {
			own, known := s.nodes[name].own.Get(amount)
			rows[len(rows)-1].add(amount, max(0, own-s.nodes[name].workloads.values[amount]), known)
		}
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
	addResource := func(prefix, hours string, of *resource) {
		add(prefix+hours, "", decimal, func(row *Row) (float64, bool) { return of.hours(&row.Amounts, of.used) })
		add(prefix+"alloc_"+hours, prefix+"alloc", decimal, func(row *Row) (float64, bool) { return of.hours(&row.Amounts, of.alloc) })
		add(prefix+"efficiency", prefix+"eff", percent, func(row *Row) (float64, bool) { return of.efficiency(&row.Amounts) })
	}
	addAmount := func(name, heading string, unit unit, amount Amount) {
		add(name, heading, unit, func(row *Row) (float64, bool) { return row.Get(amount) })
	}
	addResource("cpu_", "core_hours", &cpu)
	addResource("mem_", "gib_hours", &memory)
	addAmount("mem_peak_bytes", "mem_peak", byteCount, MemPeakBytes)
	addAmount("io_read_bytes", "io_read", byteCount, IOReadBytes)
	addAmount("io_write_bytes", "io_write", byteCount, IOWriteBytes)
	addAmount("net_rx_bytes", "net_rx", byteCount, NetRxBytes)
	addAmount("net_tx_bytes", "net_tx", byteCount, NetTxBytes)
	addAmount("oom_kills", "ooms", count, OOMKills)
	if prices := r.Query.Prices; prices.CoreHour > 0 || prices.GiBHour > 0 {
		add("cost", "", decimal, func(row *Row) (float64, bool) { return prices.Cost(&row.Amounts), true })
	}
	return columns
}
