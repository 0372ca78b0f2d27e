package identity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/internal/text/stars"
	"github.com/usagebus/usagebus/schema"
)

// glob is one --include or --exclude.
type glob struct {
	key    string
	field  func(*schema.Workload) string
	simple stars.Pattern
	// full is used instead when there is a ?.
	full *regexp.Regexp
}

var globFields = map[string]func(*schema.Workload) string{
	"name":    func(w *schema.Workload) string { return w.Name },
	"tenant":  func(w *schema.Workload) string { return w.Tenant },
	"runtime": func(w *schema.Workload) string { return w.Runtime },
	"cgroup":  func(w *schema.Workload) string { return strings.TrimPrefix(w.Cgroup, "/") },
}

func parseGlobs(flag string, texts []string) ([]glob, error) {
	var globs []glob
	for _, text := range texts {
		field, pattern, hasField := strings.Cut(text, "=")
		if !hasField {
			field, pattern = "name", text
		}
		field = strings.ToLower(strings.TrimSpace(field))
		if field == "cgroup" {
			pattern = strings.Trim(pattern, "/")
		}
		g := glob{key: field, field: globFields[field], simple: stars.New(pattern)}
		switch {
		case g.field == nil:
			return nil, fmt.Errorf("%s %q: before = comes name, tenant, runtime or cgroup", flag, text)
		case pattern == "":
			return nil, fmt.Errorf("%s %q: the glob is empty", flag, text)
		case strings.ContainsAny(pattern, "[]"):
			return nil, fmt.Errorf("%s %q: a glob has only * and ?; write ? for a bracket", flag, text)
		case strings.Contains(pattern, "?"):
			var err error
			wild := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
			g.full, err = regexp.Compile("(?s)^" + wild + "$")
			if err != nil {
				return nil, fmt.Errorf("%s %q: %w", flag, text, err)
			}
		}
		globs = append(globs, g)
	}
	return globs, nil
}

func isForCgroup(g glob) bool { return g.key == "cgroup" }

func (g *glob) matches(w *schema.Workload) bool {
	if g.full != nil {
		return g.full.MatchString(g.field(w))
	}
	return g.simple.Matches(g.field(w))
}

func anyMatches(globs []glob, w *schema.Workload) bool {
	for i := range globs {
		if globs[i].matches(w) {
			return true
		}
	}
	return false
}

// Wanted reports whether --include and --exclude let a workload through.
func (r *Resolver) Wanted(w *schema.Workload) bool {
	if r.chooses(w) {
		return true
	}
	// Otherwise a user could hide use from their slice or job under an excluded name.
	return w.OuterRuntime != "" && r.choosesOuter(w)
}

func (r *Resolver) chooses(w *schema.Workload) bool {
	return (len(r.include) == 0 || anyMatches(r.include, w)) && !anyMatches(r.exclude, w)
}

// choosesOuter reports whether the workload that a user's was taken out of may be published.
func (r *Resolver) choosesOuter(w *schema.Workload) bool {
	outer := w.Outer()
	outer.Cgroup = cgroupOfOuter(w)
	if outer.Cgroup != "" {
		return r.chooses(&outer)
	}
	// A process tree has no path to say where its outer is, so that gets the benefit of the doubt.
	mayBeIncluded := len(r.include) == 0 || anyMatches(r.include, &outer) || slices.ContainsFunc(r.include, isForCgroup)
	return mayBeIncluded && !anyMatches(r.exclude, &outer)
}

// cgroupOfOuter returns the part of a container's path that is its user's slice, or "".
func cgroupOfOuter(w *schema.Workload) string {
	end := 0
	for part := range strings.SplitSeq(w.Cgroup, "/") {
		end += len(part)
		if strings.TrimSuffix(part, ".slice") == w.OuterName {
			return w.Cgroup[:end]
		}
		end += len("/")
	}
	return ""
}
