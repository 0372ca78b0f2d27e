package folder

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/publisher/internal/bootfile"
	"github.com/usagebus/usagebus/publisher/internal/outbox"
	"github.com/usagebus/usagebus/schema"
)

// This file takes up flat folders, which the first release made. A flat folder lies in the
// data folder itself and has no file of names. It may be another program's folder as well.

// stateNames are all that a publisher kept in a flat folder, beside its lock.
var stateNames = []string{OutboxName, "ledger", "trees"}

func hasState(dir string) bool {
	return slices.ContainsFunc(stateNames, func(name string) bool { return exists(filepath.Join(dir, name)) })
}

// hasOnlyLock is true of a folder whose publisher never had anything to keep.
func hasOnlyLock(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) == 1 && entries[0].Name() == cli.LockName && !cli.IsReserved(filepath.Base(dir))
}

func isFlat(dir string) bool {
	return !exists(filepath.Join(dir, namesFile)) && (hasState(dir) || hasOnlyLock(dir))
}

// flatWithState lists the flat folders that have something in them, and are named for a node.
func flatWithState(dataDir string) []string {
	return slices.DeleteFunc(subfolders(dataDir), func(dir string) bool {
		if filepath.Base(dir) == parentName || !isFlat(dir) || !hasState(dir) {
			return true
		}
		// Ticks of another node show that the folder is named for an instance.
		sender := outbox.LastNode(filepath.Join(dir, OutboxName))
		return sender != "" && sender != nodeOf(dir)
	})
}

// takeUpFlat moves a flat folder's state, and returns where the state is then.
func takeUpFlat(from, to, scope string) string {
	err := os.MkdirAll(to, 0o700)
	for _, name := range stateNames {
		if err == nil && exists(filepath.Join(from, name)) {
			err = replace(filepath.Join(from, name), filepath.Join(to, name))
		}
	}
	if err != nil {
		slog.Warn("cannot move the publisher's folder, so it is used where it is", "folder", from, "error", err)
		return from
	}
	_ = save(to, &savedNames{Node: nodeOf(from), Scope: scope})
	bootfile.Inherit(to)
	if hasOnlyLock(from) {
		_ = os.RemoveAll(from)
	}
	return to
}

// replace moves a file or a folder. It gives way to a folder that is not empty.
func replace(from, to string) error {
	_ = os.Remove(to)
	return os.Rename(from, to)
}

// lockInstance locks the folder that --instance names, which stays where the first release had it.
func lockInstance(dataDir cli.DataDir, instance string) (*cli.Instance, error) {
	err := cli.CheckInstance(instance, "usagebus-publisher")
	if err != nil {
		return nil, err
	}
	wasFlat := isFlat(filepath.Join(dataDir.DataDir, schema.Token(instance)))
	locked, err := dataDir.Lock(instance)
	if err == nil && wasFlat {
		bootfile.Inherit(locked.Dir)
	}
	return locked, err
}
