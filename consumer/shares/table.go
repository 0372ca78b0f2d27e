package shares

import (
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/schema"
)

const (
	tableTenants   = 15 // with the rest of a table, they fit 24 lines
	tableNameWidth = 28
)

// appendTable writes the tenants that are furthest ahead of their fair share
// first, and adds up those that would not fit a screen.
func appendTable(dst []byte, r *Report) []byte {
	dst = r.Time.AppendFormat(dst, time.TimeOnly)
	if r.Nodes == 0 {
		return append(dst, "  no node is publishing\n\n"...)
	}
	tenants := r.Tenants()
	dst = fmt.Appendf(dst, "  tick %d  %s of %s: %g CPUs, %s  %s\n", r.Tick, r.Basis,
		english.Plural(r.Nodes, "node", ""), r.Capacity[schema.CPU], humanize.IBytes(uint64(r.Capacity[schema.Memory])), english.Plural(len(tenants), "tenant", ""))

	hidden := 0
	if len(tenants) > tableTenants+1 {
		hidden = len(tenants) - tableTenants
	}
	rows := slices.Clone(tenants[hidden:])
	slices.Reverse(rows)
	if hidden > 0 {
		others := Row{Name: fmt.Sprintf("(%d more)", hidden)}
		for _, row := range tenants[:hidden] {
			others.Amount[schema.CPU] += row.Amount[schema.CPU]
			others.Amount[schema.Memory] += row.Amount[schema.Memory]
		}
		others.divide(r)
		rows = append(rows, others)
	}
	rows = append(rows, r.Rows[len(tenants):]...)

	dst = fmt.Appendf(dst, "%-*s %8s %9s %7s %7s %8s %6s\n", tableNameWidth, "TENANT", "CORES", "MEMORY", "CPU%", "MEM%", "DOMINANT", "WEIGHT")
	for i, row := range rows {
		dst = fmt.Appendf(dst, "%-*s %8.3f %9s %6.1f%% %6.1f%% %7.1f%%", tableNameWidth, shorten(plain.Terminal(row.Name)),
			row.Amount[schema.CPU], humanize.IBytes(uint64(row.Amount[schema.Memory])), 100*row.Share[schema.CPU], 100*row.Share[schema.Memory], 100*row.MaxShare())
		if i < len(tenants)-hidden {
			dst = fmt.Appendf(dst, " %6.4g", row.Weight)
		}
		dst = append(dst, '\n')
	}
	return append(dst, '\n')
}

// shorten cuts the middle, since generated names differ at the end.
func shorten(name string) string {
	if utf8.RuneCountInString(name) <= tableNameWidth {
		return name
	}
	runes, half := []rune(name), tableNameWidth/2
	return string(runes[:half-1]) + "…" + string(runes[len(runes)-half:])
}
