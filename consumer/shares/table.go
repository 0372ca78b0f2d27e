package shares

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/internal/text/table"
)

const (
	tableTenants   = 15 // With the rest of a table, they fit 24 lines.
	tableNameWidth = 28
)

// tableRow is a line of the table. Only a single tenant has a weight to show.
type tableRow struct {
	*Row
	isTenant bool
}

// appendTable writes a report for a person, with the given columns between each name and weight.
func appendTable(dst []byte, r *Report, figures []table.Column[tableRow]) []byte {
	dst = r.Time.AppendFormat(dst, time.TimeOnly)
	if r.Nodes == 0 {
		return append(dst, "  no node is publishing\n\n"...)
	}
	dst = fmt.Appendf(dst, "  tick %d  %s of %s: %s  %s\n", r.Tick, r.Basis,
		english.Plural(r.Nodes, "node", ""), r.capacityText(), english.Plural(len(r.Tenants()), "tenant", ""))

	columns := []table.Column[tableRow]{{Title: "TENANT", MinWidth: tableNameWidth, Text: shortName}}
	columns = append(columns, figures...)
	columns = append(columns, table.Column[tableRow]{Title: "WEIGHT", Figure: appendWeight})
	out := bytes.NewBuffer(dst)
	_ = table.Table[tableRow]{Columns: columns, Gap: 1}.Write(out, tableRows(r)) // A buffer has no errors.
	return append(out.Bytes(), '\n')
}

// tableRows puts first the tenants that are furthest ahead of their fair
// share, and adds up those that would not fit a screen.
func tableRows(r *Report) []tableRow {
	tenants := r.Tenants()
	hidden := 0
	if len(tenants) > tableTenants+1 {
		hidden = len(tenants) - tableTenants
	}
	var rows []tableRow
	for _, tenant := range slices.Backward(tenants[hidden:]) {
		rows = append(rows, tableRow{Row: &tenant, isTenant: true})
	}
	if hidden > 0 {
		others := r.sum(tenants[:hidden])
		others.Name = fmt.Sprintf("(%d more)", hidden)
		rows = append(rows, tableRow{Row: &others})
	}
	for _, rest := range r.Rows[len(tenants):] {
		rows = append(rows, tableRow{Row: &rest})
	}
	return rows
}

func appendWeight(dst []byte, row tableRow) []byte {
	if !row.isTenant {
		return dst
	}
	return fmt.Appendf(dst, "%.4g", row.Weight)
}

// shortName cuts the middle out of a long name, since generated names differ at the end.
func shortName(row tableRow) string {
	name := plain.Terminal(row.Name)
	runes := []rune(name)
	// Wide characters take two cells, so fewer of them may stay.
	for keep := min(tableNameWidth, len(runes)) / 2; table.Width(name) > tableNameWidth; keep-- {
		name = string(runes[:keep-1]) + "…" + string(runes[len(runes)-keep:])
	}
	return name
}
