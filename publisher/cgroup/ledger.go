package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	ledgerVersion = 1
	ledgerFile    = "ledger"
	// ledgerEvery bounds what is counted twice of an inner that ends while a killed publisher is down.
	ledgerEvery = 5 * time.Second
)

// ledger keeps the books that differ from the kernel's counters across a restart.
type ledger struct {
	path   string // "" keeps nothing
	saved  savedLedger
	dirty  bool
	saveUS int64
}

type savedLedger struct {
	Version int                    `msgpack:"version"`
	BootID  string                 `msgpack:"boot_id"`
	Groups  map[string]ledgerEntry `msgpack:"groups"` // by path
}

type ledgerEntry struct {
	AnchorID      uint64 `msgpack:"anchor_id"`
	Idle          bool   `msgpack:"idle"`
	StartUptimeUS int64  `msgpack:"start_uptime_us"`
	Books         books  `msgpack:"books"`
}

func openLedger(dir, bootID string) ledger {
	l := ledger{saved: savedLedger{Version: ledgerVersion, BootID: bootID}}
	if dir == "" {
		return l
	}
	l.path = filepath.Join(dir, ledgerFile)
	var saved savedLedger
	data, err := os.ReadFile(l.path)
	if err == nil {
		err = msgpack.Unmarshal(data, &saved)
	}
	if err == nil && saved.Version != ledgerVersion {
		err = fmt.Errorf("its format is version %d, and this program reads %d", saved.Version, ledgerVersion)
	}
	if err == nil && saved.BootID == bootID {
		l.saved.Groups = saved.Groups
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("starting without the ledger, so a unit may count a container that has ended in it once more", "file", l.path, "error", err)
	}
	return l
}

// restore gives a workload the books that an earlier run kept for its cgroup,
// and reports whether they say when it started.
func (l *ledger) restore(w *workload) bool {
	entry, found := l.saved.Groups[w.group.path]
	if !found || entry.AnchorID != w.anchorID {
		return false
	}
	w.books, w.sample.StartUptimeUS = entry.Books, entry.StartUptimeUS
	return !entry.Idle
}

// save writes the ledger if it is time to. It is of no use after a reboot, so it is never synced.
func (l *ledger) save(workloads []*workload, nowUS int64) error {
	if l.path == "" || !l.dirty && nowUS < l.saveUS {
		return nil
	}
	l.dirty, l.saveUS = false, nowUS+ledgerEvery.Microseconds()
	hadAny := len(l.saved.Groups) > 0
	l.saved.Groups = nil
	for _, w := range workloads {
		if w.state != ended && (w.books.Adjustments != nil || w.books.SharesNetwork) {
			if l.saved.Groups == nil {
				l.saved.Groups = map[string]ledgerEntry{}
			}
			l.saved.Groups[w.group.path] = ledgerEntry{w.anchorID, w.state == idle, w.sample.StartUptimeUS, w.books}
		}
	}
	if !hadAny && len(l.saved.Groups) == 0 {
		return nil
	}
	data, err := msgpack.Marshal(&l.saved)
	if err == nil {
		err = os.WriteFile(l.path+".new", data, 0o600)
	}
	if err == nil {
		err = os.Rename(l.path+".new", l.path)
	}
	return err
}
