// Package layout tests which packages may import which.
package layout

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/usagebus/usagebus/"

// The rules cover indirect imports too. Our own packages are written ./path.
var rules = []struct{ packages, mayNotImport, why string }{
	{`^\./schema(/|$)`, `^\./|^github\.com/nats-io/`, "outside programs take the schema alone"},
	{`^\./publisher(/|$)`, `^\./consumer(/|$)`, "the two sides meet only on the wire"},
	{`^\./consumer(/|$)`, `^\./publisher(/|$)`, "the two sides meet only on the wire"},
	{`^\./cmd/usagebus-publisher$`, `^\./(consumer|internal/broker)(/|$)|/nats-server/|/expr-lang/|^charm\.land/`, "what runs on every node stays small"},
	{`^\./(internal/bus|cmd/usagebus-.*)$`, `/nats-server/`, "only usagebus embeds the broker"},
	{`^\./cmd/`, `^testing$`, "test support stays out of the programs"},
}

func TestImportRules(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules {
		subject, forbidden, applied := regexp.MustCompile(rule.packages), regexp.MustCompile(rule.mayNotImport), false
		for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
			paths := strings.Fields(line)
			if !subject.MatchString(paths[0]) {
				continue
			}
			applied = true
			for _, imported := range paths[1:] {
				if forbidden.MatchString(imported) {
					t.Errorf("%s imports %s, but %s", paths[0], imported, rule.why)
				}
			}
		}
		if !applied {
			t.Errorf("no package matches %s", rule.packages)
		}
	}
}
