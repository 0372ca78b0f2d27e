// Package bootfile keeps a collector's state over a restart of the publisher, within one boot.
package bootfile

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

// every bounds how old the state is that a killed publisher leaves.
const every = 5 * time.Second

// File holds a list of entries.
type File[Entry any] struct {
	// Dirty has the next Save write, however recent the last.
	Dirty bool

	path   string // "" keeps nothing
	header header
	hasAny bool
	saveUS int64
}

type header struct {
	Version int    `msgpack:"version"`
	BootID  string `msgpack:"boot_id"`
}

type content[Entry any] struct {
	Header  header  `msgpack:"header"`
	Entries []Entry `msgpack:"entries"`
}

// Open returns what an earlier run saved in this boot. An empty dir keeps nothing.
func Open[Entry any](dir, name string, version int, bootID string) (File[Entry], []Entry) {
	f := File[Entry]{header: header{version, bootID}}
	if dir == "" {
		return f, nil
	}
	f.path = filepath.Join(dir, name)
	var saved content[Entry]
	data, err := os.ReadFile(f.path)
	if err == nil {
		err = msgpack.Unmarshal(data, &saved)
	}
	if err == nil && saved.Header.Version != version {
		err = fmt.Errorf("its format is version %d, and this program reads %d", saved.Header.Version, version)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("starting from the kernel's counters alone, so an outer workload may count an inner that has ended once more", "file", f.path, "error", err)
	}
	if err != nil || saved.Header.BootID != bootID {
		return f, nil
	}
	f.hasAny = len(saved.Entries) > 0
	return f, saved.Entries
}

// Save writes the entries if it is time to. They are of no use after a reboot, so they are never synced.
func (f *File[Entry]) Save(nowUS int64, entries func() []Entry) error {
	if f.path == "" || !f.Dirty && nowUS < f.saveUS {
		return nil
	}
	f.Dirty, f.saveUS = false, nowUS+every.Microseconds()
	saved := content[Entry]{f.header, entries()}
	if !f.hasAny && len(saved.Entries) == 0 {
		return nil
	}
	data, err := msgpack.Marshal(&saved)
	if err == nil {
		err = os.WriteFile(f.path+".new", data, 0o600)
	}
	if err == nil {
		err = os.Rename(f.path+".new", f.path)
	}
	f.hasAny = len(saved.Entries) > 0 || err != nil
	return err
}
