package cgroup

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/usagebus/usagebus/publisher/internal/snapshot"
	"github.com/usagebus/usagebus/publisher/internal/userbill"
	"github.com/usagebus/usagebus/schema"
)

type state uint8

const (
	idle  state = iota // the cgroup has had no process since it was made, or since its last exit
	alive              // published at every tick
	ended              // its exit is sent at the next tick, if it ever lived
)

// workload is one incarnation of a group that a runtime owns.
type workload struct {
	group  *group
	reader *reader
	state  state
	// anchor is the searched hierarchy whose folder stands for the workload.
	anchor      int
	anchorID    uint64
	eventsWatch watchID
	doubted     bool
	published   bool
	young       bool
	newborn     bool // it started after the previous tick of this run

	foundUS int64
	// emptiedUS is when it was found empty and read for what may be the last time.
	emptiedUS, endedUS int64

	outer *workload
	books books
	meter userbill.Meter // if a user named it

	namespace *namespace
	seekUS    int64 // when to look for it next
	sought    bool  // and whether it was looked for since the workload last ran

	kills      float64
	knowsKills bool

	described bool
	lookups   backoff
	sample    snapshot.Sample
}

// backoff spaces out the attempts at something that may never work.
type backoff struct{ ticks, wait uint8 }

const longestBackoff = 60 // ticks

func (b *backoff) due() bool {
	if b.ticks++; b.ticks < b.wait {
		return false
	}
	b.ticks, b.wait = 0, min(b.wait+b.wait/4+1, longestBackoff)
	return true
}

// skipTo gives the wait that so many ticks of attempts would have led to.
func (b *backoff) skipTo(ticks int64) { b.wait = uint8(min(max(ticks/5, 0), longestBackoff)) }

// adopt takes note of a workload's folder in one more hierarchy.
func (c *Collector) adopt(g *group, h int, nowUS int64) {
	w := g.workload
	switch {
	case w == nil:
		w = c.newWorkload(g, h, nowUS)
	case h < w.anchor && !w.published:
		// A runtime makes its folders one by one, in any order.
		if w.state == idle {
			w.books = books{}
		}
		c.anchor(w, h)
	}
	c.settings.doubt(w.reader)
	c.watchEvents(w, h)
	if c.searched && c.layout.searched[h].live {
		c.probe(w, nowUS)
	}
}

func (c *Collector) newWorkload(g *group, h int, nowUS int64) *workload {
	w := &workload{group: g, foundUS: nowUS}
	w.sample.Workload = g.match.Workload
	g.workload = w
	if g.reader != nil {
		c.closeReader(g.reader)
	}
	g.reader = nil
	w.reader = c.openReader(g)
	c.anchor(w, h)
	c.workloads = append(c.workloads, w)
	if g.dirs[h].appearedUS != 0 {
		c.watchYoung(w)
	}
	return w
}

func (c *Collector) anchor(w *workload, h int) {
	hierarchy := c.layout.searched[h]
	w.anchor, w.anchorID = h, w.group.dirs[h].id
	w.sample.Source = fmt.Sprint("cgroup", hierarchy.version)
	c.files.releaseAll(w.reader)
	clear(w.reader.files)
	w.reader.live = hierarchy.live
	w.reader.hasCPUAcct = hierarchy.version == 1 && hierarchy == c.layout.of[cpuacct]
}

// openReader gives readers to a group and its ancestors, outermost first.
func (c *Collector) openReader(g *group) *reader {
	if g.reader == nil {
		if g.parent != nil {
			c.openReader(g.parent)
		}
		g.reader = &reader{group: g, files: make([]file, len(c.files.plan))}
		c.readers = append(c.readers, g.reader)
	}
	return g.reader
}

func (c *Collector) closeReader(r *reader) {
	c.files.releaseAll(r)
	c.settings.release(r)
	r.closed, c.removed = true, true
}

// abandon takes note that a workload's folder has left one hierarchy.
func (c *Collector) abandon(g *group, h int, nowUS int64) {
	w := g.workload
	if c.layout.searched[h].version == 2 {
		c.watcher.remove(w.eventsWatch)
		w.eventsWatch = 0
	}
	if h != w.anchor {
		c.files.releaseAll(w.reader)
		c.settings.doubt(w.reader)
		return
	}
	c.end(w, nowUS)
	// What is left of it in the other hierarchies has been counted.
	for other := range c.layout.searched {
		if dir := &g.dirs[other]; dir.id != 0 {
			if dir.appearedUS = 0; g.workload == nil {
				c.newWorkload(g, other, nowUS).eventsWatch = w.eventsWatch
			}
		}
	}
}

func (c *Collector) end(w *workload, nowUS int64) {
	if w.state == alive {
		w.endedUS = nowUS
	}
	if w.outer == nil { // no tick may have seen it
		w.outer = w.group.outerWorkload()
	}
	c.leaveNetwork(w, nowUS)
	w.state, w.group.workload = ended, nil
	c.closeReader(w.reader)
}

// probe acts at once on a sign that a workload has filled or emptied: a
// runtime removes the cgroup within milliseconds of its last process.
func (c *Collector) probe(w *workload, nowUS int64) {
	if w.state == idle && w.group.isUsers() && w.group.isPaused() {
		return
	}
	if c.isPopulated(w.group) {
		if w.emptiedUS = 0; w.state == idle {
			c.begin(w, nowUS)
		}
		return
	}
	if w.emptiedUS != 0 || w.state == idle && !c.hasRunUnseen(w) {
		return
	}
	if w.state == idle {
		c.begin(w, nowUS)
	}
	w.emptiedUS = nowUS // first, so that a file that has gone keeps its last reading
	c.files.readAll(w.reader)
	c.leaveNetwork(w, nowUS)
	if !w.reader.hasFreshCPU(c.files.plan) {
		w.emptiedUS = 0
	}
}

// hasRunUnseen reports whether a job has come and gone in an empty cgroup
// since we last looked. For one that we have just found, it takes the baseline.
func (c *Collector) hasRunUnseen(w *workload) bool {
	if !w.books.opened && w.group.dirs[w.anchor].appearedUS == 0 {
		c.files.readAll(w.reader)
		c.ledger.restore(w)
		w.books.restart(&w.reader.values)
		return false
	}
	for index := 0; index < len(c.files.plan) && c.files.plan[index].when == always; index++ {
		c.files.read(index, w.reader)
	}
	return w.reader.values.OrZero(schema.CPUUsageUS) > w.books.offset(schema.CPUUsageUS)
}

func (r *reader) hasFreshCPU(plan []step) bool {
	for index := range plan {
		if plan[index].when == always && r.files[index].ok {
			return true
		}
	}
	return !r.values.Has(schema.CPUUsageUS)
}

func (c *Collector) begin(w *workload, nowUS int64) {
	w.state, w.reader.refreshUS = alive, 0
	w.newborn = w.books.opened || w.group.dirs[w.anchor].appearedUS != 0
	if w.newborn {
		// A consumer charges it from zero because this is later than the last tick.
		w.sample.StartUptimeUS = max(nowUS, c.tickUS+1)
	} else if !c.ledger.restore(w) {
		_, w.sample.StartUptimeUS = c.oldestProcess(w)
	}
	if start := w.sample.StartUptimeUS; start > 0 && w.reader.live {
		w.lookups.skipTo((nowUS - start) / c.config.Interval.Microseconds())
	}
	c.ledger.Dirty = c.ledger.Dirty || w.books.opened
	c.describe(w)
	if w.foundUS = nowUS; w.newborn {
		c.watchYoung(w)
	}
	// The work is done by now, so the answer only holds back the next start.
	c.mayProbe(w, stepsToStart, nowUS)
}

func (c *Collector) describe(w *workload) {
	w.described = c.config.Identity.Describe(&w.group.match, &w.sample.Workload, func() []int { return c.processesOf(w) })
}

// succeed ends a workload whose cgroup stays, and waits there for the next one.
func (c *Collector) succeed(w *workload, nowUS int64) *workload {
	c.end(w, nowUS)
	next := c.newWorkload(w.group, w.anchor, nowUS)
	next.eventsWatch, next.books.Generation = w.eventsWatch, w.books.Generation
	next.reader.reading = w.reader.reading
	for _, column := range netColumns {
		next.reader.values.Clear(column.field)
	}
	next.books.restart(&next.reader.values)
	c.ledger.Dirty = true
	return next
}

// name fixes the series' id and incarnation, before it is first published.
func (c *Collector) name(w *workload) {
	sum := sha256.Sum256(fmt.Append(nil, c.config.BootID, " ", w.anchorID, " ", w.books.Generation))
	w.sample.Incarnation = int64(binary.BigEndian.Uint64(sum[:])>>12) + 1
	c.claimID(&w.sample, w.group.path)
}
