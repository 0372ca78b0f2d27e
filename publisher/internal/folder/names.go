package folder

import (
	"cmp"
	"path/filepath"

	"github.com/usagebus/usagebus/publisher/internal/outbox"
)

// Names follows the names under which a folder's ticks reach the consumers. It
// implements [outbox.Names], and serves one goroutine at a time.
type Names struct {
	dir     string
	node    string
	waiting string // the node of the newest tick that an earlier run left in the outbox
	saved   savedNames
	isSaved bool
}

// OpenNames reads the names of a locked folder. It needs no working disk.
func OpenNames(dir string, owner Owner) *Names {
	n := &Names{dir: dir, node: owner.Node, waiting: outbox.LastNode(filepath.Join(dir, OutboxName))}
	saved, err := load(dir)
	n.isSaved = err == nil && saved.Scope == owner.Scope
	n.saved = savedNames{Node: cmp.Or(saved.Node, n.waiting, owner.Node), Former: saved.Former, Scope: owner.Scope}
	n.Confirmed(n.saved.Node)
	return n
}

// Former returns the name that consumers last knew the node by, other than its present one, or "".
func (n *Names) Former() string {
	if n.saved.Node != n.node {
		return n.saved.Node
	}
	return n.saved.Former
}

// FormerOnceSent returns what [Names.Former] will be when the ticks that wait have been sent.
// A name that another publisher in the data folder has taken since is no longer this node's to give up.
func (n *Names) FormerOnceSent() string {
	former := n.Former()
	if n.waiting != "" && n.waiting != n.node {
		former = n.waiting
	}
	parent := filepath.Dir(n.dir)
	other := filepath.Join(parent, nameFor(former))
	if filepath.Base(parent) == parentName && other != n.dir && exists(other) {
		return ""
	}
	return former
}

// Confirmed notes that the broker has a tick under a name. Until then a new name is
// not saved, so a run that is killed before it sends anything does not hide the name before.
func (n *Names) Confirmed(node string) {
	if node != n.saved.Node {
		n.saved.Former = n.saved.Node
		n.saved.Node = node
		n.isSaved = false
	}
	if !n.isSaved {
		n.isSaved = save(n.dir, &n.saved) == nil
	}
}
