package output

import (
	"bytes"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const window = 4096

// mark is a place in a file, with enough to know the file under another name.
type mark struct {
	Length int64
	Sum    uint32 // of the bytes just before Length
	Inode  uint64 // tells empty files apart
	// Final says that the lines after the mark will not be made again.
	Final bool
}

func markAt(file *os.File, length int64) (mark, error) {
	info, err := file.Stat()
	if err != nil {
		return mark{}, err
	}
	tail := make([]byte, min(length, window))
	if _, err := file.ReadAt(tail, length-int64(len(tail))); err != nil {
		return mark{}, err
	}
	m := mark{Length: length, Sum: crc32.ChecksumIEEE(tail)}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && length == 0 {
		m.Inode = stat.Ino
	}
	return m, nil
}

func (m mark) isIn(file *os.File) bool {
	found, err := markAt(file, m.Length)
	return err == nil && found == m
}

// claimMark returns the checkpoint's mark for a file that is open. If its folder has moved or been copied since,
// the mark is under the old path, and is known by the file's name and by the bytes before it.
func (s *Set) claimMark(path string, file *os.File) (m mark, found bool) {
	m, found = s.saved.Marks[path]
	if found {
		return s.adjusted(m, path, path, file), true
	}
	for oldPath, old := range s.saved.Marks {
		if filepath.Base(oldPath) != filepath.Base(path) || s.files[oldPath] != nil {
			continue
		}
		m = s.adjusted(old, oldPath, path, file)
		if m.isIn(file) || m.isRotatedFrom(path) {
			delete(s.saved.Marks, oldPath)
			s.note(path, m)
			return m, true
		}
	}
	return mark{}, false
}

// adjusted gives the mark of an empty file the inode that the file has after a copy. Such a mark has no bytes to be
// known by, so the file must lie beside the checkpoint, or the marked one must be gone from its path.
func (s *Set) adjusted(m mark, oldPath, path string, file *os.File) mark {
	if m.Length > 0 {
		return m
	}
	_, oldErr := os.Stat(oldPath)
	if oldErr == nil && filepath.Dir(path) != filepath.Dir(s.path) || m.isRotatedFrom(path) {
		return m
	}
	if copied, err := markAt(file, 0); err == nil {
		m.Inode = copied.Inode
	}
	return m
}

func (m mark) isRotatedFrom(path string) bool {
	rotated := m.findRotated(path)
	if rotated != nil {
		_ = rotated.Close() // only read
	}
	return rotated != nil
}

// findRotated opens the file that has the mark among those named like path, such as path.1.
func (m mark) findRotated(path string) *os.File {
	dir, name := filepath.Split(path)
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed has none
	for _, entry := range entries {
		if entry.Name() == name || !strings.HasPrefix(entry.Name(), name) || !entry.Type().IsRegular() {
			continue
		}
		if file, err := os.OpenFile(dir+entry.Name(), os.O_RDWR|os.O_APPEND, 0); err == nil {
			if m.isIn(file) {
				return file
			}
			_ = file.Close() // only read
		}
	}
	return nil
}

// cutTornTail drops a last line that has no end, if it is after from, and returns the length.
func cutTornTail(file *os.File, from int64) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	end, block := info.Size(), make([]byte, window)
	for end > from {
		block = block[:min(window, end-from)]
		end -= int64(len(block))
		if _, err := file.ReadAt(block, end); err != nil {
			return 0, err
		}
		if last := bytes.LastIndexByte(block, '\n'); last >= 0 {
			end += int64(last) + 1
			break
		}
	}
	if end == info.Size() {
		return end, nil
	}
	return end, file.Truncate(end)
}
