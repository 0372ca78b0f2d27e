package top

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/internal/view/viewmodel"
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
	inks     = [...]style{style(ansi.Style{}.ForegroundColor(ansi.Blue)), style(ansi.Style{}.ForegroundColor(ansi.Magenta)), good}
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

// lookOf returns the look of a level, or the usual one if there is nothing to remark.
func lookOf(level viewmodel.Level, usual style) style {
	return [...]style{viewmodel.Neutral: usual, viewmodel.Good: good, viewmodel.Info: accent, viewmodel.Warning: warm, viewmodel.Critical: hot}[level]
}

// inkOf returns the colour of a row's chart of a resource. Neighbours differ.
func inkOf(row *viewmodel.Row, resource schema.Resource) style {
	if row.Tenant != nil {
		return accent
	}
	return inks[int(resource)%len(inks)]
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
	tail = tail[max(0, len(tail)-width/3):]
	for widthOf(string(tail)) > width/3 {
		tail = tail[1:]
	}
	return clip(name, width-widthOf(string(tail))) + string(tail)
}
