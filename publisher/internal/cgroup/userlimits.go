package cgroup

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/publisher/internal/identity"
)

// A user can make any number of cgroups in their slice, as fast as they like. The work for
// each slice is therefore bounded. What is passed over stays in the slice's own sample.
const (
	maxUserGroups     = 400
	maxUserContainers = 100
	maxUserDepth      = 12 // below the slice
	// These bound a look at all that is inside one of a user's containers.
	maxUserSubtree   = 8
	maxUserProcesses = 256

	// A step is about the work of one notification, or of one new folder.
	stepsPerSecond = 200
	stepsAtOnce    = 2000
	stepsToStart   = 10 // a container's first reading, and its series in each consumer
	foldersPerStep = 20 // in a listing, of those that are not followed

	// userPause is for how long nothing new is looked for in a slice that has run out of steps.
	userPause = stepsAtOnce / stepsPerSecond * time.Second
)

var (
	errUserCrowd = fmt.Errorf("at most %d containers and %d cgroups, %d deep, are followed; the others count in the slice",
		maxUserContainers, maxUserGroups, maxUserDepth)
	errUserChurn = fmt.Errorf("its cgroups change too fast, so for %v new ones count in the slice", userPause)
)

// userSlice is the work that one unprivileged user causes.
type userSlice struct {
	top                *group
	groups, containers int // below the top
	steps              *rate.Limiter
	// resumeUS is 0 unless the slice is paused. It then has no watches and is not
	// listed, but the containers that are running already are read as usual.
	resumeUS int64
}

// isUserMade reports whether a user can have made the group.
func (g *group) isUserMade() bool { return g.slice != nil && g != g.slice.top }

func (g *group) isPaused() bool { return g.slice != nil && g.slice.resumeUS != 0 }

// joinSlice counts a new group in the slice that it lies in, or makes it the top of one.
func (c *Collector) joinSlice(g *group, name string) {
	g.slice = g.parent.slice
	if g.slice == nil {
		if identity.IsUserSlice(name) {
			g.slice = &userSlice{top: g, steps: rate.NewLimiter(stepsPerSecond, stepsAtOnce)}
		}
		return
	}
	g.slice.groups++
	if g.match.Kind != identity.Container {
		return
	}
	if g.slice.containers == maxUserContainers {
		g.match = identity.Match{}
		c.config.Faults.Report("a crowded slice", g.slice.top.path, errUserCrowd)
		return
	}
	g.slice.containers++
}

// leaveSlice undoes joinSlice for a group that has gone.
func (g *group) leaveSlice() {
	if !g.isUserMade() {
		return
	}
	g.slice.groups--
	if g.match.Kind == identity.Container {
		g.slice.containers--
	}
}

// hasRoom reports whether one more child of a group may be followed.
func (c *Collector) hasRoom(parent *group) bool {
	slice := parent.slice
	if slice != nil && (slice.groups == maxUserGroups || parent.depth-slice.top.depth == maxUserDepth) {
		c.config.Faults.Report("a crowded slice", slice.top.path, errUserCrowd)
		return false
	}
	return parent.depth < maxDepth
}

// spend reports whether some steps of work may be done on what is in a group.
// If a user's slice has too few left, it is paused.
func (c *Collector) spend(g *group, steps int, nowUS int64) bool {
	if g.slice == nil {
		return true
	}
	if g.isPaused() {
		return false
	}
	if g.slice.steps.AllowN(time.UnixMicro(nowUS), steps) {
		return true
	}
	c.config.Faults.Report("a busy slice", g.slice.top.path, errUserChurn)
	g.slice.resumeUS = nowUS + userPause.Microseconds()
	c.unwatch(g.slice.top)
	return false
}

// mayProbe is spend for a look at one workload. A slice itself is not the user's to make, so is always looked at.
func (c *Collector) mayProbe(w *workload, steps int, nowUS int64) bool {
	return !w.group.isUserMade() || c.spend(w.group, steps, nowUS)
}

// unwatch stops the notifications from a group and all below it, which would crowd out those of others.
func (c *Collector) unwatch(g *group) {
	for h := range g.dirs {
		c.watcher.remove(g.dirs[h].watch)
		g.dirs[h].watch = 0
	}
	if g.isUserMade() && g.workload != nil {
		c.watcher.remove(g.workload.eventsWatch)
		g.workload.eventsWatch = 0
	}
	for _, child := range g.children {
		c.unwatch(child)
	}
}

// resume ends a slice's pause if it is time to.
func (c *Collector) resume(slice *userSlice, nowUS int64) {
	if nowUS >= slice.resumeUS {
		slice.resumeUS = 0
		c.rewatch(slice.top)
	}
}

// rewatch undoes unwatch, and has the tick look for what was missed.
func (c *Collector) rewatch(g *group) {
	g.relistUS = 0
	for h := range g.dirs {
		if g.dirs[h].id == 0 {
			continue
		}
		if g.match.Kind != identity.Container {
			c.watchFolder(g, h)
		} else if g.workload != nil {
			c.watchEvents(g.workload, h)
			c.settings.invalidate(g.workload.reader)
		}
	}
	for _, child := range g.children {
		c.rewatch(child)
	}
}

// maxSubtree returns how many folders may be read in a look at all that is inside a group.
func (g *group) maxSubtree() int {
	switch {
	case g.isUserMade():
		return maxUserSubtree
	case g.slice != nil:
		return maxUserGroups
	}
	return maxSubtree
}
