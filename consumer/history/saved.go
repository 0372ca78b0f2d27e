package history

import (
	"cmp"
	"time"

	"github.com/usagebus/usagebus/internal/platform/stored"
	"github.com/usagebus/usagebus/schema"
)

var format = stored.Format[savedHistory]{Upgrades: []stored.Step{
	stored.Upgrade(fromVersion1),
}}

// fromVersion1 takes the nodes alone. Each was heard at its last tick, and all are taken to have lived at once.
func fromVersion1(nodes map[string]savedNode) (savedHistory, error) {
	saved := savedHistory{Nodes: nodes}
	for name, n := range nodes {
		n.Heard = n.Time
		nodes[name] = n
		saved.MostLiving += 1 + len(n.Series)
	}
	return saved, nil
}

type savedHistory struct {
	Nodes      map[string]savedNode `msgpack:"nodes"`
	MostLiving int                  `msgpack:"most_living"`
	Expired    time.Time            `msgpack:"expired"`
}

type savedNode struct {
	Runs     []savedRun    `msgpack:"runs"`
	Time     time.Time     `msgpack:"time"`
	Interval time.Duration `msgpack:"interval"`
	WallUS   int64         `msgpack:"wall_us"`
	UptimeUS int64         `msgpack:"uptime_us"`
	Own      savedSeries   `msgpack:"own"`
	Series   []savedSeries `msgpack:"series"`
	Heard    time.Time     `msgpack:"heard"`
	Renamed  bool          `msgpack:"renamed,omitempty"`
}

type savedRun struct {
	Run    string `msgpack:"run"`
	BootID string `msgpack:"boot_id"`
	Seq    int64  `msgpack:"seq"`
}

type savedSeries struct {
	Sample   *schema.Message `msgpack:"sample"`
	Lapsed   *savedLapse     `msgpack:"lapsed,omitempty"`
	FromZero bool            `msgpack:"from_zero,omitempty"`
	StartUS  int64           `msgpack:"start_us,omitempty"`
	Dips     *schema.Values  `msgpack:"dips,omitempty"`
	DippedUS int64           `msgpack:"dipped_us,omitempty"`
	Ended    bool            `msgpack:"ended,omitempty"`
}

type savedLapse struct {
	Last   schema.Values `msgpack:"last"`
	ReadUS schema.Values `msgpack:"read_us"`
}

// Save returns the baselines, with their version.
func (h *History) Save() ([]byte, error) {
	saved := savedHistory{Nodes: make(map[string]savedNode, len(h.nodes)), MostLiving: h.mostLiving, Expired: h.expired}
	for name, n := range h.nodes {
		saved.Nodes[name] = n.save()
	}
	data, err := format.Append(make([]byte, 0, h.savedBytes+h.savedBytes/16), &saved)
	h.savedBytes = len(data)
	return data, err
}

// Restore replaces the baselines with those that Save returned.
func (h *History) Restore(data []byte) error {
	saved, err := format.Unmarshal(data)
	if err != nil {
		return err
	}
	*h = History{nodes: make(map[string]*node, len(saved.Nodes)), mostLiving: saved.MostLiving, expired: saved.Expired}
	for name, n := range saved.Nodes {
		h.nodes[name] = n.restore()
		h.series += len(n.Series)
	}
	return nil
}

func (n *node) save() savedNode {
	saved := savedNode{
		Time: n.Time, Interval: n.Interval, WallUS: n.WallUS, UptimeUS: n.UptimeUS, Heard: n.Heard, Renamed: n.Renamed,
		Own: n.Own.save(), Series: make([]savedSeries, len(n.Series)),
	}
	for _, r := range n.Runs {
		saved.Runs = append(saved.Runs, savedRun{Run: r.Run, BootID: r.BootID, Seq: r.Seq}) //nolint:staticcheck // the two types may part
	}
	for i, s := range n.Series {
		saved.Series[i] = s.save()
	}
	return saved
}

func (saved savedNode) restore() *node {
	n := &node{
		Time: saved.Time, Interval: saved.Interval, WallUS: saved.WallUS, UptimeUS: saved.UptimeUS,
		Heard: saved.Heard, Renamed: saved.Renamed, Own: *saved.Own.restore(),
	}
	for _, r := range saved.Runs {
		n.Runs = append(n.Runs, run{Run: r.Run, BootID: r.BootID, Seq: r.Seq}) //nolint:staticcheck // the two types may part
	}
	for _, s := range saved.Series {
		n.Series = append(n.Series, s.restore())
	}
	return n
}

func (s *series) save() savedSeries {
	saved := savedSeries{Sample: &s.Sample, FromZero: s.FromZero, StartUS: s.StartUS, Dips: s.Dips, DippedUS: s.DippedUS, Ended: s.Ended}
	if s.Lapsed != nil {
		saved.Lapsed = &savedLapse{Last: s.Lapsed.Last, ReadUS: s.Lapsed.ReadUS}
	}
	return saved
}

func (saved savedSeries) restore() *series {
	s := &series{FromZero: saved.FromZero, StartUS: saved.StartUS, Dips: saved.Dips, DippedUS: saved.DippedUS, Ended: saved.Ended}
	s.Sample = *cmp.Or(saved.Sample, &s.Sample)
	if saved.Lapsed != nil {
		s.Lapsed = &lapsed{Last: saved.Lapsed.Last, ReadUS: saved.Lapsed.ReadUS}
	}
	return s
}
