package top

import (
	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

const idleShare = 0.01

type tenant struct {
	shares.Row
	containers int
	trace      *fleet.Trace[fleet.SharePoint]
	window     window
	trouble    trouble
}

// own gives a figure that only a real tenant has.
func (t *tenant) own(figure float64) float64 {
	if t.Tenant == schema.Unattributed {
		return absent
	}
	return figure
}

func (t *tenant) series(zoom int64) series {
	w := t.window
	w.zoom = zoom
	return seriesOf(t.trace, w, func(p fleet.SharePoint) float32 { return p.Dominant })
}

// overFair is not red: to take more than a fair share is no fault while there is room.
func overFair(ratio float64, cool style) style {
	if ratio > 1 {
		return warm
	}
	return cool
}

func (t *tenant) chart(a area) []string {
	resource := "CPU"
	if t.Share[schema.Memory] > t.Share[schema.CPU] {
		resource = "memory"
	}
	title := heading.of("Dominant share") + " " + bold.of(share.of(t.MaxShare())) + ", by " + resource
	if fair := t.own(t.FairShare); known(fair) {
		title += "; its fair share is " + share.of(fair)
	}
	return chart{title, t.series(a.zoom), share, accent, idleShare, t.own(t.FairShare), overFair}.draw(a.width, a.height)
}

var tenantKind = kind[tenant]{
	columns: []column[tenant]{
		{title: "TENANT", width: 16, text: func(t *tenant) string { return t.Name }},
		{title: "CTRS", rank: 5, width: 5, unit: count, figure: func(t *tenant) float64 { return t.own(float64(t.containers)) }},
		{title: "CPU", rank: 2, width: 5, unit: cores, figure: func(t *tenant) float64 { return t.Amount[schema.CPU] }},
		{title: "CPU%", rank: 6, width: 6, unit: share, figure: func(t *tenant) float64 { return t.Share[schema.CPU] }},
		{title: "MEM", rank: 2, width: 6, unit: bytes, figure: func(t *tenant) float64 { return t.Amount[schema.Memory] }},
		{title: "MEM%", rank: 6, width: 6, unit: share, figure: func(t *tenant) float64 { return t.Share[schema.Memory] }},
		{title: "SHARE", width: 7, unit: share, figure: (*tenant).MaxShare, look: func(*tenant) style { return bold }},
		{title: "TREND", rank: 3, trend: func(t *tenant, width int, zoom int64) string {
			return accent.of(sparkline(t.series(zoom), width, t.FairShare))
		}},
		{title: "WEIGHT", rank: 7, width: 7, unit: exact, figure: func(t *tenant) float64 { return t.own(t.Weight) }},
		{title: "FAIR", rank: 4, width: 6, unit: share, figure: func(t *tenant) float64 { return t.own(t.FairShare) }},
		{title: "SHARE/FAIR", rank: 1, unit: percent, gauge: overFair, figure: func(t *tenant) float64 { return ratio(t.MaxShare(), t.FairShare) }},
	},
	sorted:   "share",
	all:      func(s *snapshot) []tenant { return s.tenants },
	identity: func(t *tenant) target { return target{tenant: t.Tenant} },
	about:    func(t *tenant) target { return target{tenant: t.Tenant} },
	words:    func(dst []string, t *tenant) []string { return append(dst, t.Name, t.Tenant) },
	group:    func(t *tenant) int { return last(t.Tenant == schema.Unattributed) },
	trouble:  func(t *tenant) trouble { return t.trouble },
	preview:  func(t *tenant, a area) []string { return titled(t.Name, a, t.chart) },
}
