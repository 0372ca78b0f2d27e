package identity

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pattern matches the end of a cgroup's path, with an expression for each component.
type pattern struct {
	components []*regexp.Regexp
	fromTop    bool
}

// captures is what a path says. Each field is a named group of the patterns.
type captures struct{ id, name, tenant, group, pod string }

var shorthands = strings.NewReplacer(
	"{id}", `(?P<id>[0-9a-f]{64})`, "{name}", `(?P<name>.+?)`, "{tenant}", `(?P<tenant>.+?)`, "{group}", `(?P<group>.+?)`,
	"{pod}", `(?P<pod>.+?)`, "{hex}", `[0-9a-f]{64}`, "{uuid}", `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
)

// paths compiles regular expressions, with shorthands, joined by slashes.
func paths(texts ...string) (patterns []pattern) {
	for _, text := range texts {
		var p pattern
		text, p.fromTop = strings.CutPrefix(text, "/")
		for component := range strings.SplitSeq(text, "/") {
			p.components = append(p.components, regexp.MustCompile("(?s)^(?:"+shorthands.Replace(component)+")$"))
		}
		patterns = append(patterns, p)
	}
	return patterns
}

func (p pattern) match(parts []string) (found captures, ok bool) {
	above := len(parts) - len(p.components)
	if above < 0 || above > 0 && p.fromTop {
		return found, false
	}
	for i, component := range p.components {
		if !component.MatchString(parts[above+i]) {
			return found, false
		}
	}
	fields := map[string]*string{"id": &found.id, "name": &found.name, "tenant": &found.tenant, "group": &found.group, "pod": &found.pod}
	for i, component := range p.components {
		for n, text := range component.FindStringSubmatch(parts[above+i]) {
			if field := fields[component.SubexpNames()[n]]; field != nil {
				*field = text
			}
		}
	}
	if found.id == "" && found.name == "" {
		found.name = parts[len(parts)-1]
	}
	return found, true
}

var (
	runtimeName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	// patternToken is a capture, a star, a stray brace or plain text.
	patternToken = regexp.MustCompile(`\{[^{}]*\}|[*{}]|[^*{}]+`)
)

// parseRuntime reads one --runtime.
func parseRuntime(text string) (runtime, error) {
	name, source, _ := strings.Cut(text, "=")
	name, source = strings.TrimSpace(name), strings.TrimRight(strings.TrimSpace(source), "/")
	switch {
	case source == "":
		return runtime{}, errors.New("write NAME=PATTERN, as in ci=jobs/{tenant}/{name}")
	case !runtimeName.MatchString(name):
		return runtime{}, errors.New("a runtime's name is 1 to 64 letters, digits, dots, hyphens and underscores")
	case strings.Contains(source, "//") || strings.Contains(source, "**") || source != strings.ToValidUTF8(source, ""):
		return runtime{}, errors.New("a pattern is valid UTF-8 without // or **; it matches at any depth unless it starts with /")
	case strings.HasPrefix(source, "/sys/fs/cgroup/"):
		return runtime{}, errors.New("leave out /sys/fs/cgroup and the controller: a pattern is for the path within a hierarchy")
	}
	tokens := patternToken.FindAllString(source, -1)
	for i, token := range tokens {
		switch {
		case token == "*":
			tokens[i] = ".*"
		case token == "{name}" || token == "{tenant}" || token == "{group}":
			if slices.Contains(tokens[:i], token) {
				return runtime{}, fmt.Errorf("%s is there twice", token)
			}
		case strings.ContainsAny(token, "{}"):
			return runtime{}, fmt.Errorf("%s is not {name}, {tenant} or {group}", token)
		default:
			tokens[i] = regexp.QuoteMeta(token)
		}
	}
	return runtime{name: name, kind: Container, patterns: paths(strings.Join(tokens, ""))}, nil
}
