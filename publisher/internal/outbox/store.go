package outbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

const (
	nameFormat = "%016x-%016x.tick"
	// skippedSuffix ends the name of a file that could not be sent, and may yet be of use to someone.
	skippedSuffix = ".skipped"

	blockBytes = 4096
	// memoryLimit bounds what is kept in memory while the disk takes nothing.
	memoryLimit  = 32 << 20
	maxReadTries = 5
)

// store is the ticks that wait on disk, oldest first. Each is a file, so that
// damage costs one tick and a full disk can be emptied without writing to it.
type store struct {
	dir           string
	limit         int64
	entries       []entry
	bytes, memory int64
	counts        *counts
	writeFile     func(path string, data []byte) error

	warnMu sync.Mutex
	warned map[string]time.Time
}

type entry struct {
	first, id uint64
	size      int64
	data      []byte // if the disk refused it
	pinned    bool   // it cannot be merged into the next
	endsRun   bool   // the next is known to be of another run
	readTries int
}

func (e *entry) ticks() uint64 { return e.id - e.first + 1 }

func (e *entry) name() string { return fmt.Sprintf(nameFormat, e.first, e.id) }

func openStore(dir string, limit int64, counts *counts) *store {
	s := &store{dir: dir, limit: limit, counts: counts, warned: map[string]time.Time{}}
	s.writeFile = func(path string, data []byte) error {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir))
	}
	cutOff, _ := fs.Glob(os.DirFS(dir), ".*") // the temporary files of writes that never ended
	for _, name := range cutOff {
		_ = os.Remove(filepath.Join(dir, name))
	}
	found, err := list(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.warn("cannot read the outbox, so what waits in it is not sent", err)
	}
	for _, e := range found {
		if e.id <= s.lastID() { // merged just before a crash
			_ = os.Remove(s.path(&e))
		} else {
			s.insert(len(s.entries), e)
		}
	}
	return s
}

// list returns the ticks in a folder, oldest first. A merged tick comes before those that it stands for.
func list(dir string) ([]entry, error) {
	files, err := os.ReadDir(dir)
	var found []entry
	for _, file := range files {
		var e entry
		_, nameErr := fmt.Sscanf(file.Name(), nameFormat, &e.first, &e.id)
		info, infoErr := file.Info()
		if nameErr == nil && infoErr == nil && file.Name() == e.name() && e.first <= e.id {
			e.size = inBlocks(info.Size())
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.id, a.id)) })
	return found, err
}

// endsInLoss reports whether the newest tick cannot be read.
func (s *store) endsInLoss() bool {
	if len(s.entries) == 0 {
		return false
	}
	_, err := s.load(&s.entries[len(s.entries)-1])
	return err != nil
}

func (s *store) lastID() uint64 {
	if len(s.entries) == 0 {
		return 0
	}
	return s.entries[len(s.entries)-1].id
}

func (s *store) isFull() bool { return s.bytes > s.limit || s.memory > memoryLimit }

func (s *store) path(e *entry) string { return filepath.Join(s.dir, e.name()) }

func inBlocks(size int64) int64 { return (size + blockBytes - 1) / blockBytes * blockBytes }

// write touches no entry, so it needs no lock.
func (s *store) write(t *tick) entry {
	e := entry{first: t.first, id: t.id, data: pack(t)}
	e.size = inBlocks(int64(len(e.data)))
	s.save(&e)
	return e
}

// save moves an entry from memory to disk, if the disk will have it.
func (s *store) save(e *entry) bool {
	if err := s.writeFile(s.path(e), e.data); err != nil {
		s.counts.diskErrors.Add(1)
		s.counts.diskError.Store(&err)
		s.warn("cannot write the outbox, so it is kept in memory", err)
		// A full disk still takes an empty file, by which the next run knows of a tick that ended with this one.
		_ = os.WriteFile(s.path(e), nil, 0o600)
		e.data = bytes.Clone(e.data)
		return false
	}
	e.data = nil
	return true
}

// retrySaves tries again with what the disk has refused.
func (s *store) retrySaves() {
	for i := 0; i < len(s.entries) && s.memory > 0; i++ {
		if e := &s.entries[i]; e.data != nil {
			if !s.save(e) {
				return
			}
			s.memory -= e.size
			s.counts.memoryBytes.Store(s.memory)
		}
	}
}

func (s *store) insert(at int, e entry) {
	s.entries = slices.Insert(s.entries, at, e)
	s.account(&e, e.size)
}

func (s *store) removeAt(at int) {
	s.discard(&s.entries[at])
	s.forgetAt(at)
}

func (s *store) discard(e *entry) {
	_ = os.Remove(s.path(e)) // if it stays, it is sent again after a restart, and consumers drop it
}

func (s *store) forgetAt(at int) {
	e := s.entries[at]
	s.entries = slices.Delete(s.entries, at, at+1)
	s.account(&e, -e.size)
}

func (s *store) account(e *entry, size int64) {
	s.bytes += size
	if e.data != nil {
		s.memory += size
	}
	s.counts.memoryBytes.Store(s.memory)
	s.counts.storedBytes.Store(s.bytes)
	s.counts.storedTicks.Store(int64(len(s.entries)))
}

// oldest returns the next tick to send, or nil. An error is one that may pass.
func (s *store) oldest() (*tick, error) {
	for len(s.entries) > 0 {
		e := &s.entries[0]
		t, err := s.load(e)
		if err == nil {
			return t, nil
		}
		isDamaged := errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist)
		if e.readTries++; !isDamaged && !errors.Is(err, stored.ErrNewer) && e.readTries < maxReadTries {
			return nil, err
		}
		s.counts.lost.Add(e.ticks())
		s.warn("skipping a tick in the outbox", fmt.Errorf("%s: %w", s.path(e), err))
		if isDamaged {
			s.removeAt(0)
		} else {
			// Under its own name it would be counted again at each start.
			_ = os.Rename(s.path(e), s.path(e)+skippedSuffix)
			s.forgetAt(0)
		}
	}
	return nil, nil
}

func (s *store) load(e *entry) (*tick, error) {
	data := e.data
	if data == nil {
		var err error
		data, err = os.ReadFile(s.path(e))
		if err != nil {
			return nil, err
		}
	}
	t, err := unpack(data)
	if err != nil {
		return nil, err
	}
	t.first, t.id = e.first, e.id
	return t, nil
}

// inMemory returns how many ticks the disk has refused.
func (s *store) inMemory() (ticks uint64) {
	for i := range s.entries {
		if s.entries[i].data != nil {
			ticks += s.entries[i].ticks()
		}
	}
	return ticks
}

// warn says each thing at most once in ten minutes.
func (s *store) warn(message string, err error) {
	s.warnMu.Lock()
	defer s.warnMu.Unlock()
	if last, said := s.warned[message]; said && time.Since(last) < 10*time.Minute {
		return
	}
	s.warned[message] = time.Now()
	if err != nil {
		slog.Warn(message, "error", err)
	} else {
		slog.Warn(message)
	}
}
