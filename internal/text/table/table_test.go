package table_test

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/text/table"
)

func name(row string) string { return row }

func length(dst []byte, row string) []byte { return strconv.AppendInt(dst, int64(len(row)), 10) }

var titled = table.Table[string]{Columns: []table.Column[string]{
	{Title: "NAME", Text: name},
	{Title: "BYTES", Figure: length},
	{Title: "AGAIN", Text: name},
}}

func TestLayout(t *testing.T) {
	untitled := table.Table[string]{Indent: 2, Gap: 1, Columns: []table.Column[string]{{MinWidth: 3, Text: name}, {MinWidth: 4, Figure: length}}}
	for _, c := range []struct {
		about string
		table table.Table[string]
		rows  []string
		want  string
	}{
		{"no rows", titled, nil, "NAME  BYTES  AGAIN\n"},
		{"wide and combining characters", titled, []string{"日本語", "e\u0301", ""}, "" +
			"NAME    BYTES  AGAIN\n" +
			"日本語      9  日本語\n" +
			"e\u0301           3  e\u0301\n" +
			"            0\n"},
		{"control characters", titled, []string{"\x1b\t\n"}, "" +
			"NAME      BYTES  AGAIN\n" +
			`\x1b\t\n      3  \x1b\t\n` + "\n"},
		{"least widths", untitled, []string{"a"}, "  a      1\n"},
		{"a cell beyond the least width", untitled, []string{"a", "longer"}, "  a         1\n  longer    6\n"},
	} {
		var got strings.Builder
		if err := c.table.Write(&got, c.rows); err != nil || got.String() != c.want {
			t.Errorf("%s: got %v and\n%swant\n%s", c.about, err, &got, c.want)
		}
	}
}

func TestLongTableIsWholeAndTakesNoMemoryForEachRow(t *testing.T) {
	rows := slices.Repeat([]string{"web"}, 100_000)
	var got strings.Builder
	if err := titled.Write(&got, rows); err != nil || got.String() != "NAME  BYTES  AGAIN\n"+strings.Repeat("web       3  web\n", len(rows)) {
		t.Errorf("got %v and %d bytes", err, got.Len())
	}
	allocations := func(rows []string) float64 {
		return testing.AllocsPerRun(1, func() { _ = titled.Write(io.Discard, rows) })
	}
	if few, many := allocations(rows[:10_000]), allocations(rows); many > few+2 {
		t.Errorf("%v allocations grew to %v", few, many)
	}
}

func TestFailedWriteIsReported(t *testing.T) {
	var unopened *os.File
	if err := titled.Write(unopened, []string{"web"}); !errors.Is(err, os.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
