package pipe

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"

	"github.com/usagebus/usagebus/internal/text/size"
)

const (
	// partBytes is the size at which a part leaves memory.
	partBytes = 1 << 20
	// maxBytes may wait, and of those maxMemoryBytes for a disk that refuses them.
	maxBytes, maxMemoryBytes = 1 << 30, 16 << 20
)

// spool is a queue of lines, in parts. Only the first and the last part need to be in memory.
// On disk each is a file of plain lines, named by its number. It has no lock.
type spool struct {
	dir   string
	limit int
	parts []*part
	bytes int
	next  int64 // the number of the next part
}

type part struct {
	number int64
	// lines is nil while the part is only on disk.
	lines []byte
	bytes int
	// full says that it takes no more lines.
	full bool
	// hasFile says that there is a file, and changed that the lines differ from it.
	hasFile, changed bool
}

// openSpool finds the parts that an earlier run left.
func openSpool(dir string) (*spool, error) {
	s := &spool{dir: dir, limit: maxBytes}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		number, err := strconv.ParseInt(entry.Name(), 10, 64)
		if err != nil {
			continue // it is not a part
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		s.parts = append(s.parts, &part{number: number, bytes: int(info.Size()), full: true, hasFile: true})
		s.bytes, s.next = s.bytes+int(info.Size()), number+1
	}
	return s, nil
}

func (s *spool) path(p *part) string { return filepath.Join(s.dir, fmt.Sprintf("%012d", p.number)) }

// add appends lines, or says why there is no room for them.
func (s *spool) add(lines []byte) error {
	if s.bytes >= s.limit {
		return fmt.Errorf("%v wait already", size.Bytes(s.limit))
	}
	if len(s.parts) > 0 && s.last().bytes >= partBytes {
		s.last().full = true
	}
	if len(s.parts) == 0 || s.last().full {
		if err := s.sync(); err != nil && s.memoryBytes() >= maxMemoryBytes {
			return err
		}
		s.parts = append(s.parts, &part{number: s.next})
		s.next++
	}
	p := s.last()
	p.lines, p.changed = append(p.lines, lines...), true
	p.bytes += len(lines)
	s.bytes += len(lines)
	return nil
}

func (s *spool) last() *part { return s.parts[len(s.parts)-1] }

func (s *spool) memoryBytes() (bytes int) {
	for _, p := range s.parts {
		bytes += len(p.lines)
	}
	return bytes
}

// sync puts every part on disk, and frees the memory of those that are neither written from nor added to.
func (s *spool) sync() error {
	for i, p := range s.parts {
		if p.changed {
			if err := s.store(p); err != nil {
				return err
			}
		}
		if p.full && i > 0 {
			p.lines = nil
		}
	}
	return nil
}

func (s *spool) store(p *part) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(s.path(p), p.lines, 0o600, renameio.WithTempDir(s.dir)); err != nil {
		return err
	}
	p.hasFile, p.changed = true, false
	return nil
}

// head returns the lines of the first part, or none if the spool is empty. Later calls leave those bytes as they are.
func (s *spool) head() []byte {
	for len(s.parts) > 0 {
		p := s.parts[0]
		if p.lines == nil {
			s.load(p)
		}
		if len(p.lines) > 0 {
			return p.lines
		}
		s.removeFirst()
	}
	return nil
}

func (s *spool) load(p *part) {
	lines, err := os.ReadFile(s.path(p))
	if err != nil {
		slog.Warn("cannot read lines that waited, and they are dropped", "bytes", p.bytes, "error", err)
	}
	s.bytes += len(lines) - p.bytes
	p.lines, p.bytes = lines, len(lines)
}

// remove drops so many bytes of those that head returned.
func (s *spool) remove(bytes int) {
	p := s.parts[0]
	p.lines = p.lines[bytes:]
	p.changed = p.changed || bytes > 0
	p.bytes -= bytes
	s.bytes -= bytes
	if p.bytes == 0 {
		s.removeFirst()
	}
}

func (s *spool) removeFirst() {
	if p := s.parts[0]; p.hasFile {
		_ = os.Remove(s.path(p)) // at worst its lines are written again after the next start
	}
	s.parts[0] = nil
	s.parts = s.parts[1:]
}
