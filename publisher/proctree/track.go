package proctree

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/announce"
)

// yarnContainer captures the cluster's timestamp and the application's number.
var yarnContainer = regexp.MustCompile(`^container_(?:e\d+_)?(\d+)_(\d+)_\d+_\d+$`)

// pidFiles are the files that --track's patterns match.
type pidFiles struct {
	patterns []string
	seen     map[string]fileVersion
}

func (c *Collector) track(targets []string) error {
	for _, target := range targets {
		if pid, err := strconv.Atoi(target); err == nil {
			if err := c.follow(claim{File: announce.File{Pid: pid}, runtime: "process"}); err != nil {
				return fmt.Errorf("--track %d: cannot read that process: %w", pid, err)
			}
			continue
		}
		pattern, err := filepath.Abs(target)
		if _, malformed := filepath.Match(pattern, ""); err != nil || malformed != nil || target == "" {
			return fmt.Errorf("--track %q is neither a pid nor a pattern of pid files", target)
		}
		c.pidFiles.patterns = append(c.pidFiles.patterns, filepath.Join(c.rootfs, pattern))
	}
	return nil
}

func (c *Collector) readPidFiles() {
	if len(c.pidFiles.patterns) == 0 {
		return
	}
	seen := make(map[string]fileVersion, len(c.pidFiles.seen))
	for _, pattern := range c.pidFiles.patterns {
		paths, err := filepath.Glob(pattern)
		c.faults.Report("--track", pattern, err)
		for _, path := range paths {
			var info unix.Stat_t
			if unix.Lstat(path, &info) != nil {
				continue
			}
			if seen[path] = versionOf(&info); seen[path] != c.pidFiles.seen[path] {
				c.faults.Report("a pid file", path, c.readPidFile(path))
			}
		}
	}
	c.pidFiles.seen = seen
}

func (c *Collector) readPidFile(path string) error {
	text, info, err := readSmall(unix.AT_FDCWD, path)
	words := strings.Fields(strings.TrimPrefix(string(text), "\ufeff"))
	if err != nil || len(words) == 0 { // an empty one is yet to be written
		return err
	}
	asked := claim{runtime: "process", written: time.Unix(info.Mtim.Unix())}
	if asked.Pid, err = strconv.Atoi(words[0]); err != nil || asked.Pid <= 0 {
		return errors.New("it does not begin with a pid")
	}
	asked.Name = strings.TrimSuffix(filepath.Base(path), ".pid")
	if id := yarnContainer.FindStringSubmatch(asked.Name); id != nil {
		asked.runtime, asked.Tenant = "yarn", "application_"+id[1]+"_"+id[2]
		asked.group = asked.Tenant
	}
	return c.follow(asked)
}
