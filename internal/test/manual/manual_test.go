package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	code    = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func checkout() string { return must(filepath.Abs("../../..")) }

func TestTheCommandsRun(t *testing.T) { RunCommands(t, checkout()) }

func TestTheLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(checkout()) {
		for _, found := range link.FindAllStringSubmatch(code.ReplaceAllString(string(must(os.ReadFile(page))), ""), -1) {
			target := page
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			} else if found[2] != "" && !hasAnchor(string(must(os.ReadFile(target))), found[2]) {
				t.Errorf("%s: %s has no heading for #%s", filepath.Base(page), filepath.Base(target), found[2])
			}
		}
	}
}

func hasAnchor(text, anchor string) bool {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, found := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
