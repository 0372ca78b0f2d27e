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
	Length int64  `msgpack:"length"`
	Sum    uint32 `msgpack:"sum"`   // of the bytes just before Length
	Inode  uint64 `msgpack:"inode"` // tells empty files apart
	// Final says that the lines after the mark will not be made again.
	Final bool `msgpack:"final,omitempty"`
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
