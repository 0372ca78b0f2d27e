package output

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
)

// File is an append-only file of lines. A pipe or a device is only written to.
//
// A file is comparing or appending. It opens comparing if a crash left lines after its mark: what is written is then
// held against those, and only moves the place on. It begins to append at their end, or at the first line that
// differs, where it is cut. If it was rotated before the crash, it compares the old file first, and then the new.
type File struct {
	// Kept, if set, is given each line after the checkpoint that stays and will not be made again.
	Kept func(line []byte)
	// Remade says that the state accounts for all after the checkpoint, even if its messages are gone. So no such line stays.
	Remade bool

	set          *Set
	path, header string
	file         *os.File
	regular      bool
	at, end      int64 // the lines between them are from before a crash, and are yet to be made again
	rotated      bool  // file was renamed before the crash, and its lines go on at path
	reopen       bool
	pending      []byte
	failing      bool
	retired      func()
}

// Write takes whole lines, and never fails: what the disk refuses waits in the set's backlog.
func (f *File) Write(lines []byte) (int, error) {
	f.pending = append(f.pending, lines...)
	err := f.flush()
	if err != nil && !f.failing {
		slog.Warn("cannot write; the lines are kept until it works again", "file", f.path, "error", err)
	}
	f.failing = err != nil
	return len(lines), nil
}

// Retire closes the file at the next checkpoint, and then calls done, which may
// compress or remove it. [Set.Open] before then takes this back.
func (f *File) Retire(done func()) { f.retired = done }

func (f *File) comparing() bool { return f.at < f.end || f.rotated }

// attach makes path the file, to be appended to.
func (f *File) attach() error {
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		if f.file == nil {
			f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0)
		}
		return err
	}
	if filepath.Dir(f.path) == filepath.Dir(f.set.path) {
		if err := f.set.makeFolder(); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if f.file != nil {
		if err := f.file.Sync(); err != nil {
			return errors.Join(err, file.Close())
		}
		_ = f.file.Close() // it is synced
		f.file = nil
	}
	// Two writers would cut each other's lines.
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return errors.Join(fmt.Errorf("another consumer is writing to %s", f.path), file.Close())
	}
	f.file, f.regular = file, true
	f.end, err = file.Seek(0, io.SeekEnd)
	f.at = f.end
	return err
}

func (f *File) open() (err error) {
	if err := f.attach(); err != nil || !f.regular {
		return err
	}
	if m, crashed := f.set.claimMark(f.path, f.file); crashed {
		if !m.Final && m.isIn(f.file) {
			return f.compareFrom(m.Length)
		}
		if old := m.findRotated(f.path); old != nil {
			_ = f.file.Close() // nothing was written
			f.file, f.rotated = old, true
			return f.compareFrom(m.Length)
		}
		if f.end, err = cutTornTail(f.file, 0); err != nil {
			return err
		}
		f.at = f.end
	}
	return f.note()
}

func (f *File) note() error {
	m, err := markAt(f.file, f.at)
	if err == nil {
		f.set.note(f.path, m)
	}
	return err
}

func (f *File) compareFrom(offset int64) (err error) {
	f.at = offset
	if f.end, err = cutTornTail(f.file, offset); err == nil && offset == 0 {
		f.at = min(f.end, int64(len(f.header)))
	}
	return err
}

// leaveRotated goes on to the file that took the rotated one's name.
func (f *File) leaveRotated() error {
	if err := f.attach(); err != nil {
		return err
	}
	f.rotated = false
	return f.compareFrom(0)
}

func (f *File) keep() error {
	if !f.comparing() {
		return nil
	}
	if f.Remade && !f.rotated {
		f.end = f.at
		return f.file.Truncate(f.at)
	}
	for {
		lines := bufio.NewReader(io.NewSectionReader(f.file, f.at, f.end-f.at))
		for f.at < f.end {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return err
			}
			f.at += int64(len(line))
			if f.Kept != nil {
				f.Kept(line)
			}
		}
		if !f.rotated {
			return nil
		}
		if err := f.leaveRotated(); err != nil {
			return err
		}
	}
}

// compare drops the pending lines that the file has already, and cuts the file at one that differs.
func (f *File) compare() error {
	for f.comparing() {
		if f.at == f.end {
			if err := f.leaveRotated(); err != nil {
				return err
			}
			continue
		}
		if len(f.pending) == 0 {
			break
		}
		had := make([]byte, min(int64(len(f.pending)), f.end-f.at))
		if _, err := f.file.ReadAt(had, f.at); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		same := 0
		for same < len(had) && had[same] == f.pending[same] {
			same++
		}
		differs := same < len(had)
		if differs {
			same = bytes.LastIndexByte(had[:same], '\n') + 1
		}
		f.at, f.pending = f.at+int64(same), f.pending[same:]
		if differs {
			if err := f.file.Truncate(f.at); err != nil {
				return err
			}
			f.end = f.at
		}
	}
	return nil
}

func (f *File) flush() (err error) {
	if f.file == nil {
		err = f.open()
	}
	if err == nil {
		err = f.compare()
	}
	if err != nil || f.comparing() {
		return err
	}
	if f.reopen {
		f.reopen = false
		if f.attach() != nil {
			slog.Warn("cannot open the file again; still writing to the old one", "file", f.path)
		}
	}
	if len(f.pending) == 0 {
		return nil
	}
	if err := f.remakeIfGone(); err != nil {
		return err
	}
	if err := f.set.settle(); err != nil {
		return err
	}
	return f.append()
}

// remakeIfGone makes a file again that someone has removed or moved away, where lines would reach nobody.
// Only a file beside the checkpoint is checked, since any other may have been renamed for rotation.
func (f *File) remakeIfGone() error {
	if filepath.Dir(f.path) != filepath.Dir(f.set.path) {
		return nil
	}
	if _, err := os.Stat(f.path); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	slog.Warn("a file was removed while it was written; making it again", "file", f.path)
	if err := f.attach(); err != nil {
		return err
	}
	return f.note()
}

func (f *File) append() (err error) {
	if f.regular {
		// Rotation may have emptied the file in place.
		if f.at, err = f.file.Seek(0, io.SeekEnd); err != nil {
			return err
		}
	}
	text := f.pending
	if f.at == 0 {
		text = append([]byte(f.header), text...)
	}
	f.end = f.at
	if _, err := f.file.Write(text); err != nil {
		if f.regular {
			err = errors.Join(err, f.file.Truncate(f.at))
		}
		return err
	}
	f.at += int64(len(text))
	f.end, f.pending = f.at, f.pending[:0]
	return nil
}

func (f *File) sync() (m mark, err error) {
	if err := f.flush(); err != nil || !f.regular {
		return m, err
	}
	if !f.comparing() {
		if f.end, err = f.file.Seek(0, io.SeekEnd); err != nil {
			return m, err
		}
		f.at = f.end
	}
	if err := f.file.Sync(); err != nil {
		return m, err
	}
	return markAt(f.file, f.at)
}
