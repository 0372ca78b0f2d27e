// Package yamlfile reads the YAML files that people write, strictly, with
// errors that give the file and line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v4"

	"github.com/usagebus/usagebus/internal/plain"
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
	loader, err := yaml.NewLoader(bytes.NewReader(content), yaml.WithKnownFields())
	if err != nil {
		return document, err
	}
	err = loader.Load(&document)
	for err == nil {
		var next yaml.Node
		if err = loader.Load(&next); err == nil && len(next.Content) > 0 && next.Content[0].ShortTag() != "!!null" {
			return document, Errorf(path, next.Line, "a second document starts here, and the file may have only one")
		}
	}
	if errors.Is(err, io.EOF) {
		return document, nil
	}
	return document, explain(path, err)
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
	Text string // as written, so 007 and 1.10 stay what they are
	Line int    // 0 if the key is absent or has no value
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

func explain(path string, err error) error {
	var first *yaml.LoadError
	if !errors.As(err, &first) {
		return Errorf(path, 0, "%v", err)
	}
	message := first.Message
	for _, rewording := range rewordings {
		message = rewording.from.ReplaceAllString(message, rewording.to)
	}
	if first.Stage == yaml.ReaderStage {
		message += " (save the file as UTF-8)"
	}
	return Errorf(path, first.Mark.Line, "%s", message)
}
