// Package yamlfile reads the YAML files that people write, strictly, with
// errors that give the file and line.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v4"

	"github.com/usagebus/usagebus/internal/text/plain"
)

// MaxBytes is the size past which a file is refused.
const MaxBytes = 1 << 20

// Load returns a file's one document, or the zero value if it has none. Unknown
// and repeated keys are errors. The parser takes UTF-8 and, after a byte order
// mark, UTF-16, with any line ending, and bounds nesting and aliases.
func Load[Document any](path string) (document Document, err error) {
	file, err := os.Open(path)
	if err != nil {
		return document, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return document, err
	}
	if len(content) > MaxBytes {
		return document, fmt.Errorf("%s: the file is over the limit of %d MiB", path, MaxBytes>>20)
	}
	return Parse[Document](path, content)
}

// Parse is [Load] for content that is at hand. The path is for errors.
func Parse[Document any](path string, content []byte) (document Document, err error) {
	root, err := parse(content)
	if err == nil && root != nil {
		err = root.Load(&document, yaml.WithKnownFields(), yaml.WithUniqueKeys(false))
	}
	if err != nil {
		return document, explain(path, content, err)
	}
	return document, nil
}

// parse returns the one document that is not empty, if there is one.
func parse(content []byte) (root *yaml.Node, err error) {
	loader, err := yaml.NewLoader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	for {
		next := new(yaml.Node)
		err := loader.Load(next)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case len(next.Content) == 0 || next.Content[0].ShortTag() == "!!null":
			continue
		case root != nil:
			return nil, errorAt(next, "a second document starts here, and the file may have only one")
		}
		if err := checkKeys(next); err != nil {
			return nil, err
		}
		root = next
	}
}

// checkKeys refuses a repeated key. The library's own check takes time and
// memory that grow with the square of a map's size.
func checkKeys(node *yaml.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			key := cmp.Or(child.Alias, child).Value
			if line, repeated := lines[key]; repeated {
				return errorAt(child, fmt.Sprintf("the key %q is already on line %d", key, line))
			}
			lines[key] = child.Line
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func errorAt(node *yaml.Node, message string) error {
	return yaml.NewLoadError(yaml.ConstructorStage, message, yaml.Mark{Line: node.Line}, nil)
}

// Errorf returns an error about a line of a file, or about all of it if the line is 0.
func Errorf(path string, line int, format string, args ...any) error {
	if line > 0 {
		path = fmt.Sprintf("%s:%d", path, line)
	}
	return fmt.Errorf("%s: %s", path, plain.Terminal(fmt.Sprintf(format, args...)))
}

// Scalar is a single value with its place, for checks that come after loading.
type Scalar struct {
	Text string // It is kept as written, so 007 and 1.10 stay what they are.
	Line int    // It is 0 if the key is absent or has no value.
}

// UnmarshalYAML takes any single value.
func (s *Scalar) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return errors.New("expected a single value, not a list or a map")
	}
	*s = Scalar{Text: node.Value, Line: node.Line}
	return nil
}

// rewordings take Go's types out of the parser's messages.
var rewordings = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`(?s)^field (.*) not found in type .*`), `unknown key "$1"`},
	{regexp.MustCompile(`(?s)^cannot \w+ .* into \[\].*`), `expected a list, with "- " before each item`},
	{regexp.MustCompile(`(?s)^cannot \w+ .* into (map\[|\*?\w+\.).*`), `expected "key: value" lines`},
}

func explain(path string, content []byte, err error) error {
	var first *yaml.LoadError
	if !errors.As(err, &first) {
		return Errorf(path, 0, "%v", err)
	}
	message := first.Message
	for _, rewording := range rewordings {
		message = rewording.from.ReplaceAllString(message, rewording.to)
	}
	isSyntax := first.Stage == yaml.ScannerStage || first.Stage == yaml.ParserStage
	switch {
	case first.Stage == yaml.ReaderStage:
		message += " (save the file as UTF-8)"
	case isSyntax && bytes.ContainsAny(content, "\t\u00a0"):
		message += " (the file has tabs or no-break spaces, and YAML needs plain spaces)"
	case isSyntax:
		message = "not valid YAML: " + message
	}
	return Errorf(path, first.Mark.Line, "%s", message)
}
