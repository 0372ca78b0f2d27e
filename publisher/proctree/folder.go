package proctree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/announce"
	"github.com/usagebus/usagebus/publisher/kernfile"
	"github.com/usagebus/usagebus/publisher/snapshot"
)

const (
	// maxFiles bounds a tick's listing. Files past it are still read on notification.
	maxFiles = 4096
	// keepStaleFor is how long a file stays whose process was never found.
	keepStaleFor = 24 * time.Hour
	// notificationPause bounds the work that a user can cause by writing files.
	notificationPause = 10 * time.Millisecond
)

// folder is where trees are announced. Listing it at each tick is the truth,
// and notification catches the jobs that are shorter than a tick.
type folder struct {
	path          string // "" for none
	isDefault     bool
	dir           *os.File // nil while it cannot be opened
	fd            int
	seen          map[string]fileVersion
	notifications *os.File // nil if there are none to be had
	inotify       int
}

func (c *Collector) openFolder(path string) error {
	if path == "" {
		return nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	f := &c.folder
	f.path, f.isDefault, f.seen = filepath.Join(c.rootfs, path), path == announce.DefaultDir, map[string]fileVersion{}
	if f.inotify, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err == nil {
		f.notifications = os.NewFile(uintptr(f.inotify), "inotify")
	}
	c.faults.Report("notifications of announcements", f.path, err)
	if err := f.open(); err != nil && !f.isDefault {
		_ = f.notifications.Close()
		return fmt.Errorf("--announce-dir: %w", err)
	}
	if f.notifications != nil {
		c.listener.Go(c.listen)
	}
	return nil
}

// open opens the folder, unless the one that is open is still in use.
func (f *folder) open() error {
	var info unix.Stat_t
	if f.dir != nil && unix.Fstat(f.fd, &info) == nil && info.Nlink > 0 {
		return nil
	}
	f.close()
	if err := announce.MakeDir(f.path); err != nil && !errors.Is(err, unix.EROFS) {
		return err
	}
	dir, err := os.OpenFile(f.path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	f.dir, f.fd = dir, int(dir.Fd())
	// A user who made it first could remove the files of others, or shut them out.
	if f.isDefault && dir.Chown(0, 0) == nil {
		_ = dir.Chmod(announce.DirMode)
	}
	if f.notifications != nil {
		_, _ = unix.InotifyAddWatch(f.inotify, f.path, unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DONT_FOLLOW)
	}
	return nil
}

func (f *folder) close() {
	if f.dir != nil {
		_ = f.dir.Close()
		f.dir = nil
	}
}

// discard removes an announcement, if we may, unless it has changed since it was read.
func (f *folder) discard(name string) {
	var info unix.Stat_t
	if name != "" && f.dir != nil && unix.Fstatat(f.fd, name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil && versionOf(&info) == f.seen[name] {
		_ = unix.Unlinkat(f.fd, name, 0)
	}
}

func (c *Collector) readFolder() {
	f := &c.folder
	if f.path == "" {
		return
	}
	if err := f.open(); err != nil {
		c.faults.Report("the announce folder", f.path, err)
		return
	}
	_, _ = f.dir.Seek(0, 0)
	names, _ := f.dir.Readdirnames(maxFiles + 1)
	if len(names) > maxFiles {
		c.faults.Report("the announce folder", f.path, fmt.Errorf("it has more than %d files", maxFiles))
	}
	if len(names)+len(f.seen) == 0 {
		return
	}
	listed := make(map[string]fileVersion, len(names))
	for _, name := range names {
		c.consider(name)
		listed[name] = f.seen[name]
	}
	f.seen = listed
}

// consider reads a file of the folder if it is new or has changed.
func (c *Collector) consider(name string) {
	f := &c.folder
	var info unix.Stat_t
	if f.dir == nil || name == "" || strings.HasPrefix(name, ".") || unix.Fstatat(f.fd, name, &info, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	// The one file that is read again unchanged is a day old, and may be left over.
	old := time.Since(time.Unix(info.Mtim.Unix())) > keepStaleFor
	if versionOf(&info) == f.seen[name] && (!old || c.tick%3600 != 0) {
		return
	}
	if len(f.seen) < 2*maxFiles {
		f.seen[name] = versionOf(&info)
	}
	for _, t := range c.trees {
		if t.announcement == name {
			old = false
		}
	}
	err := c.readAnnouncement(name)
	if old && snapshot.Gone(err) {
		f.discard(name)
	}
	c.faults.Report("an announcement", filepath.Join(f.path, name), err)
}

func (c *Collector) readAnnouncement(name string) error {
	text, info, err := readSmall(c.folder.fd, name)
	switch {
	case err != nil || len(text) == 0: // an empty one is yet to be written
		return err
	case info.Nlink > 1:
		return errors.New("it has another hard link, so its owner may not have put it here")
	case info.Mode&unix.S_IWOTH != 0:
		return errors.New("anyone may write to it, so its owner may not have")
	}
	file, err := announce.Parse(text)
	if err != nil {
		return err
	}
	asked := claim{File: file, runtime: "process", announcement: name, author: int(info.Uid), written: time.Unix(info.Mtim.Unix())}
	if file.Supervisor {
		asked.runtime = "run"
	}
	if err := c.follow(asked); err != nil {
		return err
	}
	// The file may have been an earlier tree's, which must not remove it on ending.
	for _, t := range c.roots {
		if t.announcement == name && t.root.pid != file.Pid {
			t.announcement = ""
		}
	}
	return nil
}

func (c *Collector) listen() {
	buffer := make([]byte, 16<<10)
	for {
		n, err := c.folder.notifications.Read(buffer)
		if err != nil {
			return
		}
		c.mu.Lock()
		for event := range kernfile.Notifications(buffer[:n]) {
			c.consider(string(event.Name))
		}
		c.mu.Unlock()
		time.Sleep(notificationPause)
	}
}
