package shares

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/usagebus/usagebus/internal/text/table"
	"github.com/usagebus/usagebus/schema"
)

// tableColumns are the figures that a table shows between a tenant's name and its weight.
func tableColumns() []table.Column[tableRow] {
	return []table.Column[tableRow]{
		{Title: "CORES", MinWidth: 8, Figure: func(dst []byte, row tableRow) []byte { return fmt.Appendf(dst, "%.3f", row.Amount[schema.CPU]) }},
		{Title: "MEMORY", MinWidth: 9, Figure: func(dst []byte, row tableRow) []byte {
			return append(dst, humanize.IBytes(uint64(row.Amount[schema.Memory]))...)
		}},
		{Title: "CPU%", MinWidth: 7, Figure: func(dst []byte, row tableRow) []byte { return appendPercent(dst, row.Share[schema.CPU]) }},
		{Title: "MEM%", MinWidth: 7, Figure: func(dst []byte, row tableRow) []byte { return appendPercent(dst, row.Share[schema.Memory]) }},
		{Title: "DOMINANT", MinWidth: 8, Figure: func(dst []byte, row tableRow) []byte { return appendPercent(dst, row.MaxShare()) }},
	}
}

func appendPercent(dst []byte, share float64) []byte { return fmt.Appendf(dst, "%.1f%%", 100*share) }

// capacityText says what the report's nodes have, for the line above a table.
func (r *Report) capacityText() string {
	return fmt.Sprintf("%g CPUs, %s", r.Capacity[schema.CPU], humanize.IBytes(uint64(r.Capacity[schema.Memory])))
}

// sum adds up some of the report's rows.
func (r *Report) sum(rows []Row) Row {
	var total Row
	for _, row := range rows {
		for resource := range schema.Resources {
			total.Amount[resource] += row.Amount[resource]
		}
	}
	total.divide(r)
	return total
}
