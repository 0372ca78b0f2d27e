package launch

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/cgroups/v3"
)

// findBase returns the cgroup below which a job stays under all of the caller's limits.
func findBase() (string, error) {
	v1, v2, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	switch {
	case err != nil:
		return "", err
	case cgroups.Mode() == cgroups.Unified:
		return baseOnV2(mountpoint, v2)
	case cgroups.Mode() == cgroups.Unavailable:
		return "", errors.New("nothing is mounted on " + mountpoint)
	}
	own := []string{v2}
	for controller, dir := range v1 {
		root := filepath.Join(mountpoint, strings.TrimPrefix(controller, "name="))
		if _, err := os.Stat(root); err != nil {
			continue
		}
		if _, err := os.Stat(root + dir); err != nil {
			return "", fmt.Errorf("our own cgroup is hidden: %w", err)
		}
		own = append(own, dir)
	}
	return deepest(own)
}

// deepest returns the path that is at or below all the others.
func deepest(paths []string) (string, error) {
	base := slices.MaxFunc(paths, func(a, b string) int { return len(a) - len(b) })
	for _, other := range paths {
		if !strings.HasPrefix(base+"/", strings.TrimSuffix(other, "/")+"/") {
			return "", fmt.Errorf("we are in both %q and %q, and one path cannot be below both", base, other)
		}
	}
	return base, nil
}

// baseOnV2 returns the parent of the caller's cgroup, since only the root can
// both hold processes and give controllers to children.
func baseOnV2(mount, own string) (string, error) {
	// Only the true root lacks cgroup.type. The root of a container's namespace has it.
	if _, err := os.Stat(filepath.Join(mount, own, "cgroup.type")); own == "/" && err != nil {
		return own, nil
	}
	if own == "/" || strings.HasPrefix(own, "/..") {
		return "", errors.New("the parent of our own cgroup is outside this container")
	}
	entries, err := os.ReadDir(filepath.Join(mount, own))
	if err != nil {
		return "", err
	}
	// A job beside the caller's cgroup would escape any limit that is set on that cgroup.
	for _, pattern := range []string{"*.max", "*.high", "cpuset.cpus", "cpuset.mems"} {
		for _, entry := range entries {
			if matches, _ := path.Match(pattern, entry.Name()); !matches {
				continue
			}
			if text, _ := os.ReadFile(filepath.Join(mount, own, entry.Name())); isLimit(string(text)) {
				return "", fmt.Errorf("one beside %q would escape its %s", own, entry.Name())
			}
		}
	}
	return path.Dir(own), nil
}

// isLimit reports whether a cgroup file sets a limit. "1024", "50000 100000" and
// "8:0 rbps=1 wbps=max" do, while "max", "max 100000" and "sev max" do not.
func isLimit(text string) bool {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "max" {
			continue
		}
		if len(words) == 1 || slices.ContainsFunc(words[1:], func(word string) bool { return !strings.HasSuffix(word, "max") }) {
			return true
		}
	}
	return false
}
