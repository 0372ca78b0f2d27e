package proctree

import (
	"slices"

	"github.com/usagebus/usagebus/internal/announce"
	"github.com/usagebus/usagebus/internal/size"
	"github.com/usagebus/usagebus/publisher/bootfile"
	"github.com/usagebus/usagebus/schema"
)

const savedVersion = 1

// savedTree is what /proc cannot say again: which orphans are the tree's, and what has been counted.
// To a new run that has it, the time since is one long tick.
type savedTree struct {
	Pid          int             `msgpack:"pid"`
	Start        uint64          `msgpack:"start"`
	Workload     schema.Workload `msgpack:"workload"`
	Supervisor   bool            `msgpack:"supervisor"`
	MemoryBytes  int64           `msgpack:"memory_bytes"`
	CPUs         float64         `msgpack:"cpus"`
	Announcement string          `msgpack:"announcement"`
	Trusted      bool            `msgpack:"trusted"`
	Cgroups      []string        `msgpack:"cgroups"`
	Outer        int             `msgpack:"outer"` // its place in the list, or -1
	Total        counters        `msgpack:"total"`
	Reaped       counters        `msgpack:"reaped"`
	Expected     counters        `msgpack:"expected"`
	Overdue      counters        `msgpack:"overdue"`
	Peak         uint64          `msgpack:"peak"`
	HasIO        bool            `msgpack:"has_io"`
	LostTrack    bool            `msgpack:"lost_track"`
	EndedUS      int64           `msgpack:"ended_us"`
	Members      []savedMember   `msgpack:"members"`
}

type savedMember struct {
	Pid    int      `msgpack:"pid"`
	Start  uint64   `msgpack:"start"`
	Parent int      `msgpack:"parent"`
	Own    counters `msgpack:"own"`
	Reaped counters `msgpack:"reaped"`
}

func (c *Collector) save(nowUS int64) error {
	return c.file.Save(nowUS, func() (saved []savedTree) {
		members := map[*tree][]savedMember{}
		for _, p := range c.byAge {
			members[p.tree] = append(members[p.tree], savedMember{p.pid, p.start, p.parent, p.own, p.reaped})
		}
		for _, t := range c.trees {
			s := savedTree{
				Pid: t.root.pid, Start: t.root.start, Workload: t.sample.Workload, Announcement: t.announcement,
				Supervisor: t.terms.Supervisor, MemoryBytes: int64(t.terms.Memory), CPUs: t.terms.CPUs,
				Trusted: t.trusted, Cgroups: t.cgroups, Outer: -1, Total: t.total, Reaped: t.reaped, Expected: t.expected,
				Overdue: t.overdue, Peak: t.peak, HasIO: t.hasIO, LostTrack: t.lostTrack, EndedUS: t.endedUS, Members: members[t],
			}
			if outer := t.enclosing(); outer != nil {
				s.Outer = slices.Index(c.trees, outer)
			}
			saved = append(saved, s)
		}
		return saved
	})
}

func (c *Collector) restore(stateDir string) {
	var saved []savedTree
	c.file, saved = bootfile.Open[savedTree](stateDir, "trees", savedVersion, c.bootID)
	for _, s := range saved {
		t := &tree{
			root: processID{s.Pid, s.Start}, announcement: s.Announcement, trusted: s.Trusted, cgroups: s.Cgroups,
			terms: announce.File{Supervisor: s.Supervisor, Memory: size.Bytes(s.MemoryBytes), CPUs: s.CPUs},
			total: s.Total, reaped: s.Reaped, expected: s.Expected, overdue: s.Overdue, peak: s.Peak, hasIO: s.HasIO,
			lostTrack: s.LostTrack, ended: s.EndedUS != 0, endedUS: s.EndedUS,
		}
		t.sample.Workload = s.Workload
		if c.trees, c.roots[t.root] = append(c.trees, t), t; !t.ended {
			c.leaders[s.Pid] = t
		}
		for _, m := range s.Members {
			p := &process{stat: stat{processID: processID{m.Pid, m.Start}, parent: m.Parent}, tree: t, own: m.Own, reaped: m.Reaped, ticks: 1}
			c.members[m.Pid], c.byAge = p, append(c.byAge, p)
		}
	}
	for i, s := range saved {
		if s.Outer >= 0 && s.Outer < len(saved) {
			c.trees[i].nestIn(c.trees[s.Outer])
		}
	}
	slices.SortFunc(c.byAge, func(a, b *process) int { return olderFirst(&a.stat, &b.stat) })
}
