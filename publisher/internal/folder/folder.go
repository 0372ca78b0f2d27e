// Package folder finds a publisher's own folder in the data folder, and keeps the names under which it has sent.
package folder

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/publisher/internal/outbox"
	"github.com/usagebus/usagebus/schema"
)

const (
	// parentName holds a folder for each node. No instance can have it, since a dot in an instance's name is escaped.
	parentName = "publishers.d"
	// OutboxName is the outbox's place in a publisher's folder.
	OutboxName = "outbox"

	maxNameBytes = 200
)

// Owner is the publisher that a folder belongs to.
type Owner struct {
	Node string
	// Scope stands for what it samples. The same scope under another name is a renamed node.
	Scope string
}

// Lock locks a publisher's folder. That is the instance's if one is named. Otherwise it
// is the node's, which is made from the folder of its former name if it was renamed.
func Lock(dataDir cli.DataDir, instance string, owner Owner) (*cli.Instance, error) {
	if instance != "" {
		return lockInstance(dataDir, instance)
	}
	parent := filepath.Join(dataDir.DataDir, parentName)
	// Publishers that start together choose one at a time. If the disk refuses this, locking the folder says so.
	_ = os.MkdirAll(parent, 0o700)
	choosing := flock.New(filepath.Join(parent, ".lock"))
	_ = choosing.Lock()
	defer choosing.Close()

	dir, err := choose(dataDir.DataDir, owner)
	if err != nil {
		return nil, err
	}
	locked, err := dataDir.LockDir(dir)
	if errors.Is(err, cli.ErrInUse) {
		return nil, alreadyRunning(dataDir.DataDir, owner.Node)
	}
	return locked, err
}

func alreadyRunning(dataDir, node string) error {
	return fmt.Errorf("a publisher of the node %q is already running in %s: stop it, or give this one another --node, another --instance or another --data-dir", node, dataDir)
}

// choose returns the owner's folder, after moving into it what the owner left elsewhere.
func choose(dataDir string, owner Owner) (string, error) {
	own := filepath.Join(dataDir, parentName, nameFor(owner.Node))
	flat := filepath.Join(dataDir, schema.Token(owner.Node))
	if isFlat(flat) {
		// The broker or the page may hold the lock of a folder that has the host's name.
		if !isInUse(flat) || cli.IsReserved(owner.Node) {
			return takeUpFlat(flat, own, owner.Scope), nil
		}
		if hasState(flat) {
			return "", alreadyRunning(dataDir, owner.Node)
		}
	}
	if exists(own) {
		return own, nil
	}

	// Of several folders, any may be another publisher's that has yet to start.
	earlier := withScope(filepath.Dir(own), owner.Scope)
	move := rename
	if len(earlier) == 0 {
		earlier = flatWithState(dataDir)
		move = takeUpFlat
	}
	if len(earlier) == 1 && !isInUse(earlier[0]) {
		return move(earlier[0], own, owner.Scope), nil
	}
	warnOfWaitingTicks(earlier)
	return own, nil
}

// withScope lists the nodes' folders that have a scope, or do not say theirs.
func withScope(parent, scope string) (dirs []string) {
	for _, dir := range subfolders(parent) {
		saved, err := load(dir)
		if err != nil || saved.Scope == scope {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// rename gives a node's folder its new name, and returns where the folder is then.
func rename(from, to, scope string) string {
	_, err := load(from)
	if err != nil {
		// Only the folder's name says what the node was called.
		_ = save(from, &savedNames{Node: nodeOf(from), Scope: scope})
	}
	if os.Rename(from, to) != nil {
		return from
	}
	return to
}

func warnOfWaitingTicks(dirs []string) {
	for _, dir := range dirs {
		if !isInUse(dir) && outbox.LastNode(filepath.Join(dir, OutboxName)) != "" {
			slog.Warn("ticks wait in another publisher's folder; they are sent when a publisher starts in it", "folder", dir)
		}
	}
}

// nameFor returns a folder's name that stands for a node alone, and that is short enough for any file system.
func nameFor(node string) string {
	name := schema.Token(node)
	if len(name) > maxNameBytes {
		return name[:maxNameBytes] + "." + schema.ShortHash(node)
	}
	return name
}

// nodeOf returns the node that a folder is named for.
func nodeOf(dir string) string {
	node, _ := url.PathUnescape(filepath.Base(dir))
	return node
}

// isInUse reports whether a running program has locked a folder.
func isInUse(dir string) bool {
	lock := flock.New(filepath.Join(dir, cli.LockName), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	isFree, err := lock.TryLock()
	return err == nil && !isFree
}

func subfolders(parent string) (dirs []string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(parent, entry.Name()))
		}
	}
	return dirs
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
