package yamlfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type document struct {
	Name Scalar            `yaml:"name"`
	List []document        `yaml:"list"`
	Map  map[string]Scalar `yaml:"map"`
}

func load(t *testing.T, content string) (document, error) {
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load[document](path)
}

func TestReadsAFileHoweverItWasSaved(t *testing.T) {
	const clean = "# note\nname: café\n"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, content := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), little, big, clean + "---\n"} {
		if got, err := load(t, content); err != nil || got.Name != (Scalar{"café", 2}) {
			t.Errorf("%q: %+v, %v", content, got, err)
		}
	}
	if _, err := load(t, "# nothing yet\n"); err != nil {
		t.Error(err)
	}
}

func TestErrorsGiveThePlaceAndTheCause(t *testing.T) {
	bomb := "list:\n- &a {name: x}\n"
	for c := 'b'; c < 'm'; c++ {
		bomb += "- &" + string(c) + " {list: [" + strings.Repeat("*"+string(c-1)+",", 9) + "]}\n"
	}
	for _, c := range []struct{ content, want string }{
		{"name: a\nnaem: b\n", `f.yaml:2: unknown key "naem"`},
		{"name: a\nname: b\n", `f.yaml:2: the key "name" is already on line 1`},
		{"map:\n  a: 1\n  a: 2\n", `f.yaml:3: the key "a" is already on line 2`},
		{"map:\n" + strings.Repeat(" a:\n", 100_000), "f.yaml:3: the key"},
		{"\nname: [a]\n", "f.yaml:2: expected a single value"},
		{"list: 3\n", "f.yaml:1: expected a list"},
		{"- a\n", `f.yaml:1: expected "key: value"`},
		{"list:\n\t- name: a\n", "tabs"},
		{"name: a\n---\nname: b\n", "f.yaml:2: a second document"},
		{"name: caf\xe9\n", "UTF-8"},
		{`"\e[2J": 1`, `unknown key "\x1b[2J"`},
		{strings.Repeat("#", MaxBytes+1), "limit of 1 MiB"},
		{"list: " + strings.Repeat("[", 100_000), "depth"},
		{"list: &a [{list: *a}]", "itself"},
		{bomb, "alias"},
	} {
		if _, err := load(t, c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.content, err, c.want)
		}
	}
}
