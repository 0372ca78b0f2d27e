package cgroup

import (
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/publisher/internal/identity"
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
)

// A folder can go between a tick's listing and its look for processes. Taken for filled, it would start a series that never ran.
func TestAFolderThatHasGoneFromACapturedTreeIsEmpty(t *testing.T) {
	node := lab.NewFakeNode(t, "boot")
	job := node.Add(lab.DockerPath("job"), 1<<20)
	resolver, err := identity.New(node.Root, identity.Config{})
	if err != nil {
		t.Fatal(err)
	}
	c := New(Config{Rootfs: node.Root, Interval: time.Second, Identity: resolver, Faults: new(snapshot.Faults)})
	defer c.Close()
	s := new(snapshot.Snapshot)
	s.Begin(snapshot.UptimeUS())
	c.Collect(s)

	g := c.workloads[0].group
	before := c.isPopulated(g)
	job.Remove()
	if after := c.isPopulated(g); !before || after {
		t.Errorf("populated is %v while it runs, and %v once it has gone", before, after)
	}
}
