package top

import (
	"math"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/view/fleet"
)

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// window says which time a chart's columns stand for, in Unix seconds.
type window struct {
	end      int64
	interval int64 // between two points of the trace
	zoom     int64 // intervals in a column
}

func (w window) step() int64 { return w.interval * w.zoom }

// series is a trace and the figure to draw of it.
type series struct {
	window
	points func(yield func(unix int64, figure float64))
}

func seriesOf[Point any](trace *fleet.Trace[Point], w window, figure func(Point) float32) series {
	return series{w, func(yield func(int64, float64)) {
		if trace == nil {
			return
		}
		for unix, point := range trace.Last(fleet.TraceLength) {
			yield(unix, float64(figure(point)))
		}
	}}
}

func cpuOf(p fleet.UsagePoint) float32 { return p.CPUCores }
func memOf(p fleet.UsagePoint) float32 { return p.MemBytes }

// columns returns the peak in each step, oldest first. A point also stands for
// the ticks just before it that were missed, and a longer silence stays a gap.
func (s series) columns(width int) []float64 {
	peaks := slices.Repeat([]float64{absent}, max(0, width))
	columnOf := func(unix int64) int64 { return int64(width) - 1 - (s.end/s.step() - unix/s.step()) }
	previous := int64(0)
	s.points(func(unix int64, figure float64) {
		from := columnOf(unix)
		if unix-previous <= history.MissedTicks*s.interval {
			from = min(from, columnOf(previous)+1)
		}
		for i := max(0, from); unix <= s.end && i <= columnOf(unix); i++ {
			if !known(peaks[i]) || figure > peaks[i] {
				peaks[i] = figure
			}
		}
		previous = unix
	})
	return peaks
}

func peakOf(columns []float64) (peak float64) {
	for _, figure := range columns {
		if figure > peak {
			peak = figure
		}
	}
	return peak
}

// sparkline reaches its top at floor, or at its peak if that is more, so an idle row stays flat.
// It stops short of a full block, which would touch the line above.
func sparkline(s series, width int, floor float64) string {
	columns := s.columns(width)
	top := peakOf([]float64{peakOf(columns), floor, math.SmallestNonzeroFloat64})
	var line strings.Builder
	for _, figure := range columns {
		level := 0
		if known(figure) {
			level = 1 + int(math.Round(5*(figure/top)))
		}
		line.WriteRune(eighths[level])
	}
	return line.String()
}

// bar shows a part of a whole, and can be read without colour.
func bar(part float64, width int, look style) string {
	if !known(part) || width <= 0 {
		return spaces(width)
	}
	halves := int(math.Round(2 * float64(width) * min(max(part, 0), 1)))
	filled := strings.Repeat("━", halves/2) + strings.Repeat("╸", halves%2)
	return look.of(filled) + faint.of(strings.Repeat("─", width-(halves+1)/2))
}

// chart is a series over time, beside an axis.
type chart struct {
	title string
	series
	unit  unit
	ink   style
	floor float64 // the least that the axis reaches
	// limit is drawn as a line if the series comes near it.
	limit float64
	// over is the look of a column, by its part of the limit.
	over func(ratio float64, cool style) style
}

const axisWidth = 6

// draw returns so many lines, each of the full width.
func (c chart) draw(width, height int) []string {
	columns := c.columns(width - axisWidth - 1)
	top, rows := max(peakOf(columns), c.floor), height-1
	limitRow := -1
	if c.limit > 0 && top >= c.limit/4 {
		top = max(top, c.limit)
		limitRow = int(math.Ceil(c.limit/top*float64(rows))) - 1
	}
	span := faint.of("last " + seconds(float64(int64(len(columns))*c.step())))
	lines := []string{padRight(clip(c.title, width), width)}
	if widthOf(c.title)+widthOf(span) < width {
		lines[0] = spread(c.title, span, width)
	}
	for row := rows - 1; row >= 0; row-- {
		label, tick := "", "│"
		switch row {
		case rows - 1:
			label, tick = c.unit.of(top), "┤"
		case limitRow:
			label, tick = c.unit.of(c.limit), "┤"
		case 0:
			label, tick = "0", "┤"
		}
		lines = append(lines, faint.of(padLeft(label, axisWidth)+tick)+c.row(columns, row, float64(8*rows)/top, row == limitRow))
	}
	return lines
}

func (c chart) row(columns []float64, row int, scale float64, atLimit bool) string {
	var line, run strings.Builder
	look := normal
	for _, figure := range columns {
		char, next := ' ', look
		if level := max(1, int(math.Round(figure*scale))) - 8*row; known(figure) && level > 0 {
			char, next = eighths[min(level, 8)], c.over(ratio(figure, c.limit), c.ink)
		} else if atLimit {
			char, next = '╌', faint
		}
		if !slices.Equal(next, look) {
			line.WriteString(look.of(run.String()))
			run.Reset()
			look = next
		}
		run.WriteRune(char)
	}
	return line.String() + look.of(run.String())
}

// usage is what a node or a container uses, of how much.
type usage struct {
	trace           *fleet.Trace[fleet.UsagePoint]
	window          window
	cpu, cpuCeiling float64
	mem, memCeiling float64
}

const (
	idleCores = 0.1
	idleBytes = 1 << 20
)

func (u *usage) series(figure func(fleet.UsagePoint) float32, zoom int64) series {
	w := u.window
	w.zoom = zoom
	return seriesOf(u.trace, w, figure)
}

func (u *usage) charts(zoom int64) (cpu, mem chart) {
	title := func(name string, in unit, used, ceiling float64, suffix string) string {
		text := heading.of(name) + " " + bold.of(in.of(used))
		if known(ceiling) {
			text += " of " + in.of(ceiling)
		}
		return text + suffix
	}
	return chart{title("CPU", cores, u.cpu, u.cpuCeiling, " cores"), u.series(cpuOf, zoom), cores, cpuInk, idleCores, u.cpuCeiling, pinch},
		chart{title("Memory", bytes, u.mem, u.memCeiling, ""), u.series(memOf, zoom), bytes, memInk, idleBytes, u.memCeiling, heat}
}

// sideBySide draws both charts.
func (u *usage) sideBySide(area area) []string {
	cpu, mem := u.charts(area.zoom)
	half := (area.width - 2) / 2
	lines := cpu.draw(half, area.height)
	for i, right := range mem.draw(area.width-2-half, area.height) {
		lines[i] += "  " + right
	}
	return lines
}
