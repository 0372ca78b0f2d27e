package cgroup

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/publisher/internal/identity"
	"github.com/usagebus/usagebus/publisher/internal/kernfile"
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
)

const (
	// So that a job shorter than a tick is read, a young cgroup is polled for what
	// the kernel will not announce: its network and, on v1 alone, its end.
	youngFor       = time.Second
	youngPollEvery = 40 * time.Millisecond
)

// watchID is an inotify watch descriptor. 0 is none.
type watchID int32

// watchTarget is a group's folder in one hierarchy, or else its cgroup.events.
type watchTarget struct {
	group     *group
	hierarchy int
	events    bool
}

// watcher is inotify. Following a short job costs most of a millisecond, but nothing else catches it.
// The tick drains it under the collector's lock, which libraries that deliver on a channel cannot offer.
type watcher struct {
	fd      int
	file    *os.File
	targets map[watchID]watchTarget
	buffer  [16 << 10]byte
	warn    sync.Once
	// spareForUsers is how many more watches all users' cgroups may have. Those without one are polled.
	spareForUsers int
}

func (w *watcher) open() {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		w.fallBack(err)
		return
	}
	w.fd = fd
	w.file = os.NewFile(uintptr(fd), "inotify")
	w.targets = map[watchID]watchTarget{}
}

func (w *watcher) fallBack(err error) {
	w.warn.Do(func() {
		slog.Warn("polling for cgroups, which can miss short jobs; raise fs.inotify.max_user_watches and max_user_instances", "error", err)
	})
}

// watchFolder asks to hear of the children that a group gains and loses in one hierarchy.
func (c *Collector) watchFolder(g *group, h int) {
	if hierarchy := c.layout.searched[h]; hierarchy.live && !g.isPaused() {
		g.dirs[h].watch = c.watcher.add(filepath.Join(hierarchy.dir, g.path), watchTarget{group: g, hierarchy: h})
	}
}

// watchEvents asks to hear when a workload fills or empties, if this hierarchy can tell.
func (c *Collector) watchEvents(w *workload, h int) {
	if hierarchy := c.layout.searched[h]; hierarchy.live && hierarchy.version == 2 {
		w.eventsWatch = c.watcher.add(filepath.Join(hierarchy.dir, w.group.path, "cgroup.events"), watchTarget{group: w.group, events: true})
	}
}

func (w *watcher) add(path string, target watchTarget) watchID {
	if w.file == nil || target.group.isUserMade() && w.spareForUsers == 0 {
		return 0
	}
	mask := uint32(unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR)
	if target.events {
		mask = unix.IN_MODIFY
	}
	id, err := unix.InotifyAddWatch(w.fd, path, mask)
	if err != nil {
		if errors.Is(err, unix.ENOSPC) {
			w.fallBack(err)
		}
		return 0
	}
	// A renamed folder has its old watch still, and is polled until that goes.
	if _, taken := w.targets[watchID(id)]; taken {
		return 0
	}
	w.targets[watchID(id)] = target
	if target.group.isUserMade() {
		w.spareForUsers--
	}
	return watchID(id)
}

func (w *watcher) remove(id watchID) {
	target, known := w.targets[id]
	if !known {
		return
	}
	if target.group.isUserMade() {
		w.spareForUsers++
	}
	delete(w.targets, id)
	_, _ = unix.InotifyRmWatch(w.fd, uint32(id))
}

// listen handles notifications between ticks, until the collector is closed.
func (c *Collector) listen() {
	conn, err := c.watcher.file.SyscallConn()
	for err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		err = conn.Read(func(uintptr) bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.closed {
				c.drain()
				c.pollYoung()
			}
			return false
		})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = c.watcher.file.SetReadDeadline(time.Time{})
		}
	}
}

func (c *Collector) drain() {
	if w := &c.watcher; w.file != nil {
		readEvents(w.fd, w.buffer[:], c.notified)
	}
}

// readEvents takes all that an inotify descriptor has.
func readEvents(fd int, buffer []byte, take func(id watchID, mask uint32, name []byte)) {
	for {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return
		}
		for event := range kernfile.Notifications(buffer[:n]) {
			take(watchID(event.Watch), event.Mask, event.Name)
		}
	}
}

// notified takes an event as a hint of where to look, and believes what it finds there.
func (c *Collector) notified(id watchID, mask uint32, name []byte) {
	target, known := c.watcher.targets[id]
	nowUS := snapshot.UptimeUS()
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		for _, g := range c.branches {
			g.relistUS = 0
		}
		for _, r := range c.readers {
			r.refreshUS = 0
		}
	case known && target.events && target.group.workload != nil:
		if c.mayProbe(target.group.workload, 1, nowUS) {
			c.probe(target.group.workload, nowUS)
		}
	case known && mask&unix.IN_ISDIR != 0 && len(name) > 0:
		if c.spend(target.group, 1, nowUS) {
			c.checkChild(target.group, target.hierarchy, string(name), nowUS)
		}
		if mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 && c.isMissed(target.group, string(name)) {
			c.missedWorkload = true
		}
	}
}

// isMissed reports whether a folder that was just made was a workload's, and is gone already.
// In a user's slice that costs nothing, since the slice keeps what was used.
func (c *Collector) isMissed(parent *group, name string) bool {
	if parent.children[name] != nil || parent.slice != nil {
		return false
	}
	return c.config.Identity.Match(path.Join(parent.path, name), parent.enclosing() != nil).Kind != identity.Plain
}

func (c *Collector) watchYoung(w *workload) {
	if !w.young && c.watcher.file != nil {
		w.young = true
		c.young = append(c.young, w)
	}
}

func (c *Collector) pollYoung() {
	if len(c.young) == 0 {
		return
	}
	nowUS := snapshot.UptimeUS()
	if nowUS >= c.pollUS {
		c.pollUS = nowUS + youngPollEvery.Microseconds()
		for _, w := range c.young {
			if w.state != ended && w.eventsWatch == 0 && c.mayProbe(w, 1, nowUS) {
				c.probe(w, nowUS)
			}
			c.findNetwork(w, nowUS)
		}
	}
	c.young = slices.DeleteFunc(c.young, func(w *workload) bool {
		w.young = w.state != ended && nowUS-w.foundUS < youngFor.Microseconds() && (w.eventsWatch == 0 || c.wantsNetwork(w))
		return !w.young
	})
	if len(c.young) > 0 {
		_ = c.watcher.file.SetReadDeadline(time.Now().Add(time.Duration(c.pollUS-nowUS) * time.Microsecond))
	}
}

func untilNUL(text []byte) []byte {
	text, _, _ = bytes.Cut(text, []byte{0})
	return text
}
