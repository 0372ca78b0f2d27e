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
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/vmihailenco/msgpack/v5"
)

const (
	// A file is its magic line, which has the format's version, and then a tick as msgpack in a zstd frame.
	magicPrefix = "usagebus outbox "
	magic       = magicPrefix + "1\n"
	nameFormat  = "%016x-%016x.tick"

	blockBytes = 4096
	// memoryLimit bounds what is kept in memory while the disk takes nothing.
	memoryLimit  = 32 << 20
	maxTickBytes = 1 << 30
	maxReadTries = 5
)

var (
	errDamaged      = errors.New("the file is damaged")
	errOtherVersion = errors.New("the file is of a later version's format")
)

// The codecs are made at the first outage, as most publishers never need their memory.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxTickBytes))
		return decoder
	})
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
	readTries int
}

func (e *entry) ticks() uint64 { return e.id - e.first + 1 }

func openStore(dir string, limit int64, counts *counts) *store {
	s := &store{dir: dir, limit: limit, counts: counts, warned: map[string]time.Time{}}
	s.writeFile = func(path string, data []byte) error {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir))
	}
	files, _ := os.ReadDir(dir)
	var found []entry
	for _, file := range files {
		var e entry
		info, err := file.Info()
		if strings.HasPrefix(file.Name(), ".") { // a write that was cut off
			_ = os.Remove(filepath.Join(dir, file.Name()))
		} else if _, nameErr := fmt.Sscanf(file.Name(), nameFormat, &e.first, &e.id); err == nil && nameErr == nil && e.first <= e.id {
			e.size = inBlocks(info.Size())
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.id, a.id)) })
	for _, e := range found {
		if e.id <= s.lastID() { // merged just before a crash
			_ = os.Remove(s.path(&e))
		} else {
			s.insert(len(s.entries), e)
		}
	}
	return s
}

func (s *store) lastID() uint64 {
	if len(s.entries) == 0 {
		return 0
	}
	return s.entries[len(s.entries)-1].id
}

func (s *store) isFull() bool { return s.bytes > s.limit || s.memory > memoryLimit }

func (s *store) path(e *entry) string {
	return filepath.Join(s.dir, fmt.Sprintf(nameFormat, e.first, e.id))
}

func inBlocks(size int64) int64 { return (size + blockBytes - 1) / blockBytes * blockBytes }

// write touches no entry, so it needs no lock.
func (s *store) write(t *tick) entry {
	packed, _ := msgpack.Marshal(t) // a struct of strings and numbers cannot fail
	e := entry{first: t.first, id: t.id, data: compressor().EncodeAll(packed, []byte(magic))}
	e.size = inBlocks(int64(len(e.data)))
	s.save(&e)
	return e
}

// save moves an entry from memory to disk, if the disk will have it.
func (s *store) save(e *entry) bool {
	if err := s.writeFile(s.path(e), e.data); err != nil {
		s.counts.diskErrors.Add(1)
		s.warn("cannot write the outbox, so it is kept in memory", err)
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
	if e.data == nil {
		_ = os.Remove(s.path(e)) // if it stays, it is sent again after a restart, and consumers drop it
	}
}

func (s *store) forgetAt(at int) {
	e := s.entries[at]
	s.entries = slices.Delete(s.entries, at, at+1)
	s.account(&e, -e.size)
}

func (s *store) account(e *entry, size int64) {
	if s.bytes += size; e.data != nil {
		s.memory += size
	}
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
		if e.readTries++; !isDamaged && !errors.Is(err, errOtherVersion) && e.readTries < maxReadTries {
			return nil, err
		}
		s.counts.lost.Add(e.ticks())
		s.warn("skipping a tick in the outbox", fmt.Errorf("%s: %w", s.path(e), err))
		if isDamaged {
			s.removeAt(0)
		} else {
			s.forgetAt(0)
		}
	}
	return nil, nil
}

func (s *store) load(e *entry) (*tick, error) {
	data := e.data
	if data == nil {
		var err error
		if data, err = os.ReadFile(s.path(e)); err != nil {
			return nil, err
		}
	}
	compressed, isOurs := bytes.CutPrefix(data, []byte(magic))
	if !isOurs && len(data) > len(magic) && bytes.HasPrefix(data, []byte(magicPrefix)) {
		return nil, errOtherVersion
	}
	t := &tick{first: e.first, id: e.id}
	packed, err := decompressor().DecodeAll(compressed, nil) // which checks the frame's checksum
	if err != nil || msgpack.Unmarshal(packed, t) != nil || t.Messages == 0 {
		return nil, errDamaged
	}
	return t, nil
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
