package web

import (
	"strconv"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/internal/view/viewmodel"
)

// optional is nil for a figure that is not known, which JSON has no number for.
func optional(figure float64) *float64 {
	if !viewmodel.Known(figure) {
		return nil
	}
	return &figure
}

// figures are the points of a line.
type figures []float32

// MarshalJSON writes null for what is not known, and no more digits than a legend shows.
func (f figures) MarshalJSON() ([]byte, error) {
	text := append(make([]byte, 0, 2+10*len(f)), '[')
	for i, figure := range f {
		if i > 0 {
			text = append(text, ',')
		}
		if viewmodel.Known(float64(figure)) {
			text = strconv.AppendFloat(text, float64(figure), 'g', 5, 32)
		} else {
			text = append(text, "null"...)
		}
	}
	return append(text, ']'), nil
}

// use is a [viewmodel.Use], or a tile of one figure.
type use struct {
	Title string          `json:"title,omitzero"`
	Unit  viewmodel.Unit  `json:"unit"`
	Noun  string          `json:"noun,omitzero"`
	Used  *float64        `json:"used,omitzero"`
	Limit *float64        `json:"limit,omitzero"`
	Part  *float64        `json:"part,omitzero"`
	Level viewmodel.Level `json:"level,omitzero"`
}

func useOf(u viewmodel.Use) use {
	return use{u.Title, u.Unit, u.Noun, optional(u.Used), optional(u.Limit), optional(u.Part), u.LevelAt(u.Part)}
}

// chart is a use and its past. Times are Unix seconds.
type chart struct {
	use
	Floor  float64 `json:"floor"`
	Time   []int64 `json:"time"`
	Values figures `json:"values"`
	// These are for a tenant's chart, whose title is the tenant's name.
	Tenant string  `json:"tenant,omitzero"`
	Fair   figures `json:"fair,omitzero"`
}

func chartsOf(r *viewmodel.Row) (charts []chart) {
	for _, c := range r.Charts() {
		out := chart{use: useOf(c.Use), Floor: c.Floor, Time: []int64{}}
		for at, figure := range c.Last(fleet.TraceLength) {
			out.Time = append(out.Time, at)
			out.Values = append(out.Values, float32(figure))
		}
		if r.Tenant != nil {
			out.Tenant, out.Title = r.About.Tenant, r.Name
		}
		if r.Tenant != nil && viewmodel.Known(r.FairShare()) {
			for _, figure := range r.FairSeries().Last(fleet.TraceLength) {
				out.Fair = append(out.Fair, float32(figure))
			}
		}
		charts = append(charts, out)
	}
	return charts
}
