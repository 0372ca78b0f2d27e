package cgroup

import "github.com/usagebus/usagebus/publisher/bootfile"

const ledgerVersion = 1

// ledger keeps the books that differ from the kernel's counters across a restart.
type ledger struct {
	bootfile.File[ledgerEntry]
	earlier map[string]ledgerEntry // by path, until the first tick is over
}

type ledgerEntry struct {
	Path          string `msgpack:"path"`
	AnchorID      uint64 `msgpack:"anchor_id"`
	Idle          bool   `msgpack:"idle"`
	StartUptimeUS int64  `msgpack:"start_uptime_us"`
	Books         books  `msgpack:"books"`
}

func openLedger(dir, bootID string) ledger {
	file, entries := bootfile.Open[ledgerEntry](dir, "ledger", ledgerVersion, bootID)
	l := ledger{file, map[string]ledgerEntry{}}
	for _, entry := range entries {
		l.earlier[entry.Path] = entry
	}
	return l
}

// restore gives a workload the books that an earlier run kept for its cgroup,
// and reports whether they say when it started.
func (l *ledger) restore(w *workload) bool {
	entry, found := l.earlier[w.group.path]
	if !found || entry.AnchorID != w.anchorID {
		return false
	}
	w.books, w.sample.StartUptimeUS = entry.Books, entry.StartUptimeUS
	return !entry.Idle
}

func (l *ledger) save(workloads []*workload, nowUS int64) error {
	l.earlier = nil
	return l.Save(nowUS, func() (entries []ledgerEntry) {
		for _, w := range workloads {
			if w.state != ended && (w.books.Adjustments != nil || w.books.SharesNetwork) {
				entries = append(entries, ledgerEntry{w.group.path, w.anchorID, w.state == idle, w.sample.StartUptimeUS, w.books})
			}
		}
		return entries
	})
}
