package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

// chartedTenants is as many lines as can be told apart by colour.
const chartedTenants = 8

type sharesView struct {
	Basis   shares.Basis    `json:"basis"`
	Tenants list[tenantRow] `json:"tenants"`
	Charted []sharePast     `json:"charted"`
	Alerts  []alertRow      `json:"alerts"`
}

type tenantRow struct {
	Tenant   string    `json:"tenant"`
	Name     string    `json:"name"`
	Weight   float64   `json:"weight"`
	CPU      float64   `json:"cpu"`
	Mem      float64   `json:"mem"`
	CPUShare float64   `json:"cpuShare"`
	MemShare float64   `json:"memShare"`
	Fair     float64   `json:"fair"` // 0 for what is unattributed
	Spark    []float32 `json:"spark"`
}

type sharePast struct {
	Tenant   string    `json:"tenant"`
	Name     string    `json:"name"`
	Time     []int64   `json:"time"`
	Dominant []float32 `json:"dominant"`
	Fair     []float32 `json:"fair"`
}

func showShares(view *fleet.View, q query) (v sharesView, err error) {
	var rows []*shares.Row
	for i := range view.Shares.Rows {
		if row := &view.Shares.Rows[i]; q.matches(row.Tenant, row.Name) {
			rows = append(rows, row)
		}
	}
	v.Basis, v.Charted, v.Alerts = view.Shares.Basis, []sharePast{}, headlines(view, query{})
	for _, row := range largest(view, rows) {
		v.Charted = append(v.Charted, sharePastOf(view, row))
	}
	v.Tenants, err = tenantTable(view).list(rows, q)
	return v, err
}

func tenantTable(view *fleet.View) table[*shares.Row, tenantRow] {
	return table[*shares.Row, tenantRow]{
		usual: "share",
		columns: map[string]func(*shares.Row) rank{
			"name":   func(r *shares.Row) rank { return rank{text: r.Name} },
			"share":  byShare,
			"fair":   func(r *shares.Row) rank { return rank{number: r.FairShare} },
			"ofFair": func(r *shares.Row) rank { return rank{number: ratio(r.MaxShare(), r.FairShare)} },
			"cpu":    func(r *shares.Row) rank { return rank{number: r.Amount[schema.CPU]} },
			"mem":    func(r *shares.Row) rank { return rank{number: r.Amount[schema.Memory]} },
		},
		tie: func(a, b *shares.Row) int { return strings.Compare(a.Tenant, b.Tenant) },
		row: func(r *shares.Row) tenantRow {
			row := tenantRow{
				Tenant: r.Tenant, Name: r.Name, Weight: r.Weight, CPU: r.Amount[schema.CPU], Mem: r.Amount[schema.Memory],
				CPUShare: r.Share[schema.CPU], MemShare: r.Share[schema.Memory], Fair: r.FairShare,
			}
			for _, point := range view.Tenants[r.Tenant].Last(sparkPoints) {
				row.Spark = append(row.Spark, point.Dominant)
			}
			return row
		},
	}
}

// byShare puts what is unattributed last, as it is no tenant.
func byShare(r *shares.Row) rank {
	if r.Tenant == schema.Unattributed {
		return rank{number: -1}
	}
	return rank{number: r.MaxShare()}
}

// largest goes by the last minute, so that the chart's lines do not come and go with each tick.
func largest(view *fleet.View, rows []*shares.Row) []*shares.Row {
	var top []*shares.Row
	var sums []float32 // of top's rows, falling
	for _, row := range rows {
		var sum float32
		for _, point := range view.Tenants[row.Tenant].Last(sparkPoints) {
			sum += point.Dominant
		}
		place, _ := slices.BinarySearchFunc(sums, sum, func(a, b float32) int { return cmp.Compare(b, a) })
		kept := min(len(top)+1, chartedTenants)
		top, sums = slices.Insert(top, place, row)[:kept], slices.Insert(sums, place, sum)[:kept]
	}
	slices.SortFunc(top, func(a, b *shares.Row) int { return strings.Compare(a.Name, b.Name) })
	return top
}

func sharePastOf(view *fleet.View, row *shares.Row) sharePast {
	past := sharePast{Tenant: row.Tenant, Name: row.Name}
	for at, point := range view.Tenants[row.Tenant].Last(fleet.TraceLength) {
		past.Time, past.Dominant, past.Fair = append(past.Time, at), append(past.Dominant, point.Dominant), append(past.Fair, point.Fair)
	}
	return past
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
