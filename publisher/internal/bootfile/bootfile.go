// Package bootfile keeps the collectors' state over a restart of the publisher, within one boot.
//
// The state says what has been published, so a file that is out of date would count usage twice.
// A collector therefore saves before its tick is sent, and a file that cannot be saved is removed.
// A run that does not find every file as it was left begins a new [Epoch].
package bootfile

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

// every bounds the age of what is saved but bears on no total.
const every = 5 * time.Second

// Kind is one collector's file, which holds a list of entries.
type Kind[Entry any] struct {
	Name   string
	Format stored.Format[[]Entry]
}

// File is where a run saves its entries.
type File[Entry any] struct {
	// Dirty has the next Save write, however recent the last.
	Dirty bool
	// MayLag says that the entries came from the first release, which saved up to 5 seconds after it published.
	MayLag bool
	// Err is why the last Save failed, or nil.
	Err error

	kind   Kind[Entry]
	path   string // "" keeps nothing
	epoch  string
	hasAny bool
	saveUS int64
}

// Open returns what an earlier run saved in an epoch. An empty dir keeps nothing.
func (k Kind[Entry]) Open(dir, epoch string) (File[Entry], []Entry) {
	f := File[Entry]{kind: k, epoch: epoch}
	if dir == "" {
		return f, nil
	}
	f.path = filepath.Join(dir, k.Name)
	header, entries, err := k.read(dir)
	if err != nil || header.Epoch != epoch {
		f.Dirty = true // even an empty file tells the next run that nothing was lost
		return f, nil
	}
	f.MayLag = header.Seal == nil
	f.Dirty = f.MayLag
	f.hasAny = len(entries) > 0
	return f, entries
}

func (k Kind[Entry]) read(dir string) (savedHeader, []Entry, error) {
	saved, err := readFile(filepath.Join(dir, k.Name))
	if err != nil {
		return savedHeader{}, nil, err
	}
	entries, err := k.Format.Decode(saved.Header.Version, saved.Entries)
	return saved.Header, entries, err
}

func (k Kind[Entry]) inspect(dir string) (savedHeader, error) {
	header, _, err := k.read(dir)
	if err != nil {
		return header, fmt.Errorf("%s: %w", k.Name, err)
	}
	return header, nil
}

// Save writes the entries if it is time to. They are of no use after a reboot, so they are never synced.
func (f *File[Entry]) Save(nowUS int64, entries func() []Entry) error {
	if f.path == "" || !f.Dirty && nowUS < f.saveUS {
		return nil
	}
	f.saveUS = nowUS + every.Microseconds()
	list := entries()
	if !f.Dirty && !f.hasAny && len(list) == 0 {
		return nil
	}
	f.hasAny = len(list) > 0
	f.Err = writeFile(f.path, savedHeader{Version: f.kind.Format.Version(), Epoch: f.epoch}, list)
	f.Dirty = f.Err != nil
	if f.Err != nil {
		_ = os.Remove(f.path) // which a full disk allows
		f.Err = fmt.Errorf("cannot save the file %q: %w", f.kind.Name, f.Err)
	}
	return f.Err
}
