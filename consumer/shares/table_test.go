package shares_test

import (
	"strings"
	"testing"

	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/internal/text/table"
)

func TestTableKeepsItsWidthWithWideNames(t *testing.T) {
	text := format(t, shares.Table, report("web", "日本語", strings.Repeat("語", 15), strings.Repeat("語", 100)+"終"))
	lines := strings.Split(strings.TrimSpace(text), "\n")[1:]
	if len(lines) != 5 || !strings.Contains(text, "語終 ") {
		t.Fatalf("got\n%s", text)
	}
	for _, line := range lines {
		if width := table.Width(line); width != 79 {
			t.Errorf("%q is %d wide", line, width)
		}
	}
}
