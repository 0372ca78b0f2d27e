package proctree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/platform/announce"
	"github.com/usagebus/usagebus/publisher/internal/kernfile"
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
)

const (
	// maxFiles bounds a tick's part of the listing. The next tick goes on from there.
	maxFiles = 4096
	// catchUpFiles is how many are listed between two pauses, after notifications were lost.
	catchUpFiles = 512
	// keepStaleFor is how long a file stays whose process was never found.
	keepStaleFor = 24 * time.Hour
	// notificationPause bounds the work that a user can cause by writing files.
	notificationPause = 10 * time.Millisecond
)

var errCrowded = fmt.Errorf("it has %d files or more, so a listing takes several ticks", maxFiles)

// seenFile is a file as it was when it was read.
type seenFile struct {
	version fileVersion
	owner   int
	listing int // the last one that had it
}

// folder is where trees are announced. Listing it at each tick is the truth,
// and notification catches the jobs that are shorter than a tick.
type folder struct {
	path          string // "" for none
	isDefault     bool
	dir           *os.File // nil while it cannot be opened
	fd            int
	listing       int // counts the listings
	seen          map[string]seenFile
	usersFiles    tally[int] // in seen, by uid
	notifications *os.File   // nil if there are none to be had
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
	f.path, f.isDefault, f.seen = filepath.Join(c.rootfs, path), path == announce.DefaultDir, map[string]seenFile{}
	f.inotify, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err == nil {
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
	if name != "" && f.dir != nil && unix.Fstatat(f.fd, name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil && versionOf(&info) == f.seen[name].version {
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
	if !c.listSome(maxFiles) {
		c.faults.Report("the announce folder", f.path, errCrowded)
	}
}

// listSome goes on with the listing of the folder, and reports whether that reached the end.
func (c *Collector) listSome(count int) (isOver bool) {
	f := &c.folder
	if f.dir == nil {
		return true
	}
	names, _ := f.dir.Readdirnames(count)
	for _, name := range names {
		c.consider(name)
	}
	if len(names) == count {
		return false
	}
	for name, file := range f.seen {
		if file.listing != f.listing {
			f.forget(name)
		}
	}
	f.rewind()
	return true
}

// rewind begins another listing.
func (f *folder) rewind() {
	f.listing++
	if f.dir != nil {
		_, _ = f.dir.Seek(0, 0)
	}
}

// remember notes that a file has been read, unless its owner has too many.
func (f *folder) remember(name string, info *unix.Stat_t) {
	f.forget(name)
	owner := int(info.Uid)
	if owner != 0 {
		if !f.usersFiles.hasRoom(owner, maxUserFiles) {
			return
		}
		f.usersFiles.add(owner, 1)
	}
	f.seen[name] = seenFile{version: versionOf(info), owner: owner, listing: f.listing}
}

func (f *folder) forget(name string) {
	if owner := f.seen[name].owner; owner != 0 {
		f.usersFiles.add(owner, -1)
	}
	delete(f.seen, name)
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
	if file := f.seen[name]; file.version == versionOf(&info) && (!old || c.tick%3600 != 0) {
		file.listing = f.listing
		f.seen[name] = file
		return
	}
	if !c.reads.take(int(info.Uid)) {
		c.faults.Report("a flood of announcements", f.path, errUserReads)
		return
	}
	f.remember(name, &info)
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
	if err != nil || len(text) == 0 { // an empty one is yet to be written
		return err
	}
	if err := checkAuthor(&info); err != nil {
		return err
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
		hasLost := false
		c.mu.Lock()
		for event := range kernfile.Notifications(buffer[:n]) {
			hasLost = hasLost || event.Mask&unix.IN_Q_OVERFLOW != 0
			c.consider(string(event.Name))
		}
		c.mu.Unlock()
		time.Sleep(notificationPause)
		if hasLost {
			c.catchUp()
		}
	}
}

// catchUp lists the whole folder between ticks, so that one user's flood hides no one's file for long.
func (c *Collector) catchUp() {
	f := &c.folder
	c.mu.Lock()
	defer c.mu.Unlock()
	f.rewind()
	// A tick may be the one to finish the listing.
	for listing := f.listing; listing == f.listing && !c.isClosing.Load() && !c.listSome(catchUpFiles); {
		c.mu.Unlock()
		time.Sleep(notificationPause)
		c.mu.Lock()
	}
}
