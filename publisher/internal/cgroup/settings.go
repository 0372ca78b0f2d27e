package cgroup

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/publisher/internal/kernfile"
)

// settingsWatch hears of writes to the files of resting workloads, so that their
// settings need not be read. Only the tick asks it, so it wakes nothing.
type settingsWatch struct {
	fd      int
	folders []string // the hierarchies that have settings
	readers map[watchID]*reader
	most    int
}

func newSettingsWatch(f *fileReader) settingsWatch {
	s := settingsWatch{readers: map[watchID]*reader{}}
	for _, step := range f.plan {
		if step.when&settings != 0 && step.controller != core && !slices.Contains(s.folders, step.hierarchy.dir) {
			s.folders = append(s.folders, step.hierarchy.dir)
		}
	}
	// The user's other programs need watches too.
	text, _ := f.ReadPath("/proc/sys/fs/inotify/max_user_watches")
	word, _ := kernfile.Word(text)
	if allowed, _ := kernfile.Uint(word); allowed > 0 {
		if s.fd, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); s.fd > 0 {
			s.most = int(allowed / 8)
		}
	}
	return s
}

// watch starts to watch a cgroup, if it can. The caller must then read its settings.
func (s *settingsWatch) watch(r *reader) {
	if r.watches != nil || r.unwatchable || len(s.readers)+len(s.folders) > s.most {
		return
	}
	for _, folder := range s.folders {
		id, err := unix.InotifyAddWatch(s.fd, filepath.Join(folder, r.group.path), unix.IN_MODIFY|unix.IN_ONESHOT|unix.IN_ONLYDIR)
		if r.unwatchable = err != nil || s.readers[watchID(id)] != nil; r.unwatchable {
			s.release(r)
			break
		}
		s.readers[watchID(id)], r.watches = r, append(r.watches, watchID(id))
	}
}

func (s *settingsWatch) release(r *reader) {
	for _, id := range r.watches {
		delete(s.readers, id)
		_, _ = unix.InotifyRmWatch(s.fd, uint32(id)) // one that has fired is gone already
	}
	r.watches = nil
}

// doubt has all of a watched cgroup's files read at the next chance.
func (s *settingsWatch) doubt(r *reader) {
	s.release(r)
	r.refreshUS = 0
}

// doubtBelow is for a cgroup whose change reaches those below it with no write of theirs.
func (s *settingsWatch) doubtBelow(g *group) {
	for _, child := range g.children {
		if child.reader != nil && child.reader.watches != nil {
			s.doubt(child.reader)
		}
		s.doubtBelow(child)
	}
}

func (s *settingsWatch) drain(buffer []byte) {
	if len(s.readers) == 0 {
		return
	}
	readEvents(s.fd, buffer, func(id watchID, mask uint32, _ []byte) {
		if mask&unix.IN_Q_OVERFLOW != 0 {
			for _, r := range s.readers {
				s.doubt(r)
			}
		} else if r := s.readers[id]; r != nil {
			s.doubt(r)
		}
	})
}

func (s *settingsWatch) close() {
	if s.fd > 0 {
		_ = unix.Close(s.fd)
	}
}
