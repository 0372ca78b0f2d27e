package schema

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite what is generated from the table")

func TestReferencePageIsCurrent(t *testing.T) {
	const path = "../docs/reference/messages.md"
	page := readFile(t, path)
	want := withSection(t, page, "fields", fieldTables())
	checkCurrent(t, path, want)
}

// checkCurrent compares a generated file with what it should hold, or writes it under -update.
func checkCurrent(t *testing.T, path, want string) {
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if readFile(t, path) != want {
		t.Errorf("%s is stale: run go generate ./schema", path)
	}
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func withSection(t *testing.T, page, name, content string) string {
	start, end := "<!-- "+name+": written by go generate ./schema -->\n", "<!-- end of "+name+" -->"
	before, rest, _ := strings.Cut(page, start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("the page needs the marks %q and %q", start, end)
	}
	return before + start + content + end + after
}

func fieldTables() string {
	kinds := map[Kind]string{Counter: "counter", Gauge: "integer", Real: "float", Integer: "integer", Text: "string", Flag: "boolean", TextMap: "map of strings"}
	var out strings.Builder
	for _, table := range []struct {
		title string
		has   func(Scope) bool
	}{
		{"In `node`, `container` and `event`", func(in Scope) bool { return in&inPublished == inPublished }},
		{"Also in `node`", func(in Scope) bool { return in&InNode != 0 && in&inPublished != inPublished }},
		{"Also in `container` and `event`", func(in Scope) bool { return in&inPublished == inWorkload }},
		{"Also in `event`", func(in Scope) bool { return in&inWorkload == InEvent }},
		{"In `share`", func(in Scope) bool { return in&InShare != 0 }},
	} {
		fmt.Fprintf(&out, "### %s\n\n| Field | Kind | Unit | Meaning |\n|---|---|---|---|\n", table.title)
		for _, d := range Definitions() {
			if table.has(d.In) {
				fmt.Fprintf(&out, "| `%s` | %s | %s | %s |\n", d.Name, kinds[d.Kind], d.Unit, d.Help)
			}
		}
		out.WriteString("\n")
	}
	return out.String()
}

func TestEveryFieldIsDocumentedUnderItsOwnName(t *testing.T) {
	if len(byName) != len(Definitions()) {
		t.Errorf("%d names for %d rows", len(byName), len(Definitions()))
	}
	tables := fieldTables()
	for _, d := range Definitions() {
		if d.Help == "" || !strings.Contains(tables, "\n| `"+d.Name+"` |") {
			t.Errorf("%s is not documented", d.Name)
		}
	}
}
