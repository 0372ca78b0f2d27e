package top

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/schema"
)

// style is a look from the terminal's own palette, so it suits light and dark themes.
// Lip Gloss is not used: its initialiser runs `tmux info` at the start of every subcommand.
type style ansi.Style

var (
	normal   style
	bold     = style(ansi.Style{}.Bold())
	faint    = style(ansi.Style{}.Faint())
	good     = style(ansi.Style{}.ForegroundColor(ansi.Green))
	warm     = style(ansi.Style{}.ForegroundColor(ansi.Yellow))
	hot      = style(ansi.Style{}.ForegroundColor(ansi.Red).Bold())
	accent   = style(ansi.Style{}.ForegroundColor(ansi.Cyan))
	cpuInk   = style(ansi.Style{}.ForegroundColor(ansi.Blue))
	memInk   = style(ansi.Style{}.ForegroundColor(ansi.Magenta))
	heading  = style(ansi.Style{}.ForegroundColor(ansi.Cyan).Bold())
	selected = style(ansi.Style{}.ForegroundColor(ansi.Cyan).Reverse(true))
	alarm    = style(ansi.Style{}.ForegroundColor(ansi.Red).Reverse(true).Bold())
	caution  = style(ansi.Style{}.ForegroundColor(ansi.Yellow).Reverse(true).Bold())
)

func (s style) of(text string) string {
	if text == "" || len(s) == 0 {
		return text
	}
	return ansi.Style(s).Styled(text)
}

// heat is the look of a part of a limit.
func heat(ratio float64, cool style) style {
	switch {
	case ratio >= 0.9:
		return hot
	case ratio >= 0.75:
		return warm
	}
	return cool
}

// pinch is [heat] for CPU, whose limit slows a workload but does not kill it.
func pinch(ratio float64, cool style) style {
	if ratio >= 0.9 {
		return warm
	}
	return cool
}

// widthOf counts cells as Bubble Tea's renderer does by default.
func widthOf(text string) int { return ansi.StringWidthWc(text) }

func spaces(count int) string { return strings.Repeat(" ", max(0, count)) }

func clip(text string, width int) string { return ansi.TruncateWc(text, max(0, width), "…") }

func padRight(text string, width int) string { return text + spaces(width-widthOf(text)) }

func padLeft(text string, width int) string { return spaces(width-widthOf(text)) + text }

// spread puts two texts at the ends of a line, and cuts the left one if they meet.
func spread(left, right string, width int) string {
	room := width - widthOf(right)
	return padRight(clip(left, room-1), room) + right
}

// shorten makes a name safe, and cuts its middle, since generated names differ at the end.
func shorten(name string, width int) string {
	name = plain.Terminal(name)
	if widthOf(name) <= width {
		return name
	}
	tail := []rune(name)
	for tail = tail[max(0, len(tail)-width/3):]; widthOf(string(tail)) > width/3; {
		tail = tail[1:]
	}
	return clip(name, width-widthOf(string(tail))) + string(tail)
}

// absent is the figure that is not known, which is not zero. It shows as a hyphen.
var absent = math.NaN()

func known(figure float64) bool { return !math.IsNaN(figure) }

func figureOf(values *schema.Values, field schema.Field) float64 {
	if figure, has := values.Get(field); has {
		return figure
	}
	return absent
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return absent
	}
	return part / whole
}

// unit writes a figure that is known.
type unit func(float64) string

func (u unit) of(figure float64) string {
	if !known(figure) {
		return "-"
	}
	return u(figure)
}

var (
	count   unit = func(f float64) string { return humanize.Comma(int64(f)) }
	exact   unit = func(f float64) string { return strconv.FormatFloat(f, 'g', 4, 64) }
	percent unit = func(f float64) string { return fmt.Sprintf("%.0f%%", 100*f) }
	share   unit = func(f float64) string { return fmt.Sprintf("%.1f%%", 100*f) }
	clock   unit = func(f float64) string { return time.Unix(int64(f), 0).Format(time.TimeOnly) }
	cores   unit = func(f float64) string {
		if f >= 99.995 {
			return count(math.Round(f))
		}
		return fmt.Sprintf("%.2f", f)
	}
	bytes unit = func(f float64) string {
		number, prefix, _ := strings.Cut(humanize.IBytesN(uint64(f), 3), " ")
		if f < 1024 {
			return strconv.Itoa(int(f))
		}
		return number + prefix[:1]
	}
	seconds unit = func(f float64) string {
		switch s := max(0, int64(f)); {
		case s < 60:
			return fmt.Sprintf("%ds", s)
		case s < 3600:
			return fmt.Sprintf("%dm%02ds", s/60, s%60)
		case s < 86400:
			return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
		default:
			return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
		}
	}
	cpuTime unit = func(f float64) string {
		if f < 60 {
			return fmt.Sprintf("%.2fs", f)
		}
		return seconds(f)
	}
)
