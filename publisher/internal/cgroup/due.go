package cgroup

import (
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
	"github.com/usagebus/usagebus/schema"
)

// reason is a set of causes to read a cgroup's files. A file is skipped while
// it can hardly have changed, but for no longer than --max-stale.
type reason uint32

const (
	always reason = 1 << iota
	ran           // used CPU since the last tick
	cpuSplit
	memoryPeak
	memoryInUse
	memoryMoved
	swapMoved
	oomKills
	throttling
	diskIO
	cpuPressure
	memoryPressure
	ioPressure
	limits
	inherited // what a change in an ancestor changes
	weight
	stale

	everything = stale<<1 - 1
	// whileRising are the counters that go on with no CPU used: a starved or blocked workload, writeback.
	whileRising = throttling | diskIO | cpuPressure | memoryPressure | ioPressure
	// settings change only when someone writes them, here or above.
	settings = limits | inherited | weight
	// afterRunning are the figures that cannot begin to rise unless a task runs.
	// While the CPU counter stands still they are current, however long ago they were read.
	afterRunning = cpuSplit | memoryPeak | diskIO | memoryPressure | ioPressure
)

// nearLimit is the part of a limit from which usage stands still while the working set moves.
const nearLimit = 0.9

// readTick reads what is due, in three rounds: the CPU counters say who ran,
// and the memory usage of those says whose memory moved.
func (c *Collector) readTick(s *snapshot.Snapshot) {
	f := &c.files
	f.tick++
	f.noKills = s.Still&snapshot.OOMKills != 0
	defer func() { f.noKills = false }()
	c.settings.drain(c.watcher.buffer[:])
	for _, r := range c.readers {
		r.due, r.again, r.moved = r.again, 0, 0
		if r.group.workload != nil {
			r.due |= always
		}
	}
	next := 0
	for ; next < len(f.plan) && f.plan[next].when == always; next++ {
		f.readKind(next, c.readers)
	}

	for _, r := range c.readers {
		r.due = r.due&^always | c.dueAfterCPU(r, s)
	}
	c.shareWithinFamilies()
	c.active = c.active[:0]
	for _, r := range c.readers {
		if r.due != 0 {
			c.active = append(c.active, r)
		}
	}
	for ; next < len(f.plan) && f.plan[next].when&(limits|memoryInUse) != 0; next++ {
		f.readKind(next, c.active)
	}

	for _, r := range c.active {
		if r.due&memoryInUse != 0 && (r.moved&memoryInUse != 0 || r.group.isNearLimit()) {
			r.due |= r.group.memoryReasons()
		}
	}
	c.shareWithinFamilies()
	for ; next < len(f.plan); next++ {
		f.readKind(next, c.active)
	}

	for _, r := range c.active {
		if r.reads > 0 {
			r.again |= r.moved & whileRising
			if r.moved&inherited != 0 {
				c.settings.doubtBelow(r.group)
			}
		}
		if r.due&limits != 0 {
			r.reads++
		}
	}
}

func (c *Collector) dueAfterCPU(r *reader, s *snapshot.Snapshot) (due reason) {
	isStale := s.UptimeUS >= r.refreshUS
	if isStale {
		r.resting = r.resting && r.refreshUS != 0
		r.refreshUS = c.nextRefresh(s.UptimeUS, r.refreshUS == 0)
		if isParent(r) { // those below learn of its changes a tick later
			r.refreshUS = max(1, r.refreshUS-c.config.Interval.Microseconds())
		}
	}
	if r.group.workload == nil { // an ancestor, which matters for its limits alone
		if isStale {
			due = limits
		}
		if r.values.Has(schema.MemAllocBytes) || r.reads == 0 {
			due |= memoryInUse
			if isStale {
				due |= memoryMoved
			}
		}
		return due
	}

	hasRun := r.moved&always != 0 || !r.values.Has(schema.CPUUsageUS)
	if c.nodeKilled {
		due = oomKills
	}
	if isStale {
		due |= everything &^ always &^ c.provenStill(r, s, hasRun)
		r.resting = !hasRun
		return due
	}
	if !hasRun {
		return due
	}
	r.resting = false
	due |= ran | cpuSplit | memoryInUse | cpuPressure
	if r.has(quota) {
		due |= throttling
	}
	for _, gate := range nodeGates {
		if s.Still&gate.activity == 0 {
			due |= gate.reason
		}
	}
	return due
}

// provenStill returns the files that a running kernel cannot have changed since they were last read.
func (c *Collector) provenStill(r *reader, s *snapshot.Snapshot, hasRun bool) reason {
	if hasRun || c.config.MaxStale == 0 || !r.live {
		return 0
	}
	if !r.resting {
		if r.reads == 1 { // most that are idle when they are found stay so
			c.settings.watch(r)
		}
		return 0
	}
	still := afterRunning
	if !r.has(quota) { // a quota's periods go on for a while after the last task has run
		still |= throttling
	}
	if s.Still&snapshot.OOMKills != 0 {
		still |= oomKills
	}
	if r.watches == nil {
		c.settings.watch(r)
		return still
	}
	return still | settings
}

// nodeGates are the files of a running workload that stand still while the whole node does.
var nodeGates = [...]struct {
	activity snapshot.Activity
	reason   reason
}{
	{snapshot.DiskIO, diskIO},
	{snapshot.OOMKills, oomKills},
	{snapshot.MemoryPressure, memoryPressure},
	{snapshot.IOPressure, ioPressure},
}

// nextRefresh returns when something read now must be read again. The first
// wait is cut short by turns, which spreads the work evenly over the ticks.
func (c *Collector) nextRefresh(nowUS int64, first bool) int64 {
	ticks := int64(c.config.MaxStale / c.config.Interval)
	if first && ticks > 0 {
		c.turn++
		ticks = 1 + c.turn%ticks
	}
	if ticks <= 1 {
		return 1
	}
	intervalUS := c.config.Interval.Microseconds()
	return nowUS + ticks*intervalUS - intervalUS/2
}

// shareWithinFamilies makes an outer workload and its inners read the same
// files, since one is subtracted from the other. They go stale together too.
func (c *Collector) shareWithinFamilies() {
	for _, inner := range c.inners {
		inner.outer.reader.due |= inner.reader.due
	}
	for _, inner := range c.inners {
		outer := inner.outer.reader
		if inner.reader.due = outer.due; outer.due&stale != 0 {
			inner.reader.refreshUS = outer.refreshUS
		}
	}
}

func (g *group) memoryReasons() reason {
	if g.workload == nil {
		return memoryMoved
	}
	return memoryMoved | swapMoved
}

func (g *group) isNearLimit() bool {
	for ; g != nil; g = g.parent {
		if limit, limited := g.reader.memoryLimit(); limited && g.reader.values.OrZero(schema.MemUsageBytes) >= nearLimit*limit {
			return true
		}
	}
	return false
}
