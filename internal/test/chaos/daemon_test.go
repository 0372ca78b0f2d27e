package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
)

// daemon is what a fault strikes: one program, or all those of one data folder.
type daemon struct {
	t    testing.TB
	name string
	// commands are asked for at each start, since a fault may move a folder or change a name.
	commands func() []command
	// folder is nil for a server that is not ours.
	folder *folder
	// links are its ways to the brokers, or a broker's routes to and from the others.
	links []*proxy
	// node is set if the last of its programs is that node's publisher.
	node *node
	// accidents are the faults that it alone can have, each with what happens while it is down.
	accidents map[faultKind]func()

	busy    sync.Mutex // held through a fault
	running []started
	// process is the last of its programs.
	process atomic.Pointer[lab.Process]
}

type command struct {
	args []string
	// A program of ours shows that it has started in one of two ways: it prints ready, or it answers at health.
	ready, health string
}

type started struct {
	*lab.Process
	command
}

// start does not wait for the last program, so that the next fault may find it starting.
func (d *daemon) start() {
	d.running = nil
	for _, c := range d.commands() {
		d.awaitStart()
		process := lab.Start(d.t, c.args[0], c.args[1:]...)
		d.running = append(d.running, started{process, c})
	}
	d.process.Store(d.running[len(d.running)-1].Process)
}

func (d *daemon) awaitStart() {
	for _, p := range d.running {
		if p.ready != "" {
			p.WaitFor(p.ready)
		} else {
			lab.Poll(d.t, d.name+" to start", func() bool { return p.Exited() || lab.Answers(p.health) })
		}
	}
}

func (d *daemon) signal(signal syscall.Signal) {
	for _, p := range d.running {
		p.Signal(signal)
	}
}

// stop stops the programs cleanly, the last first.
func (d *daemon) stop() {
	d.awaitStart()
	d.noteEnd()
	for _, p := range slices.Backward(d.running) {
		p.Stop(syscall.SIGTERM)
	}
}

func (d *daemon) kill() {
	d.noteEnd()
	for _, p := range slices.Backward(d.running) {
		if p.Exited() {
			d.t.Errorf("%s ended by itself: %s", d.name, p.Stderr())
		}
		p.Signal(syscall.SIGKILL)
		p.Wait()
	}
}

func (d *daemon) noteEnd() {
	if d.node != nil {
		d.node.noteEnd()
	}
}

// folder is a data folder.
type folder struct {
	path string
	// volume is nil outside a private host, where no disk can be made to fill.
	volume *lab.Volume
}

func newFolder(t testing.TB) *folder {
	f, parent := new(folder), t.TempDir()
	if lab.InPrivateHost() {
		f.volume = lab.NewVolume(t)
		parent = f.volume.Dir
	}
	f.path = filepath.Join(parent, "data")
	must.Do(os.Mkdir(f.path, 0o700))
	return f
}

func (f *folder) move() {
	old := f.path
	f.path = must.Get(os.MkdirTemp(filepath.Dir(old), "moved"))
	// Unlike os.Rename, this may replace an empty folder.
	must.Do(syscall.Rename(old, f.path))
}

func (f *folder) lose() {
	must.Do(os.RemoveAll(f.path))
	must.Do(os.Mkdir(f.path, 0o700))
}

// checkpointAccidents are what can happen to the checkpoints that match a pattern.
func (f *folder) checkpointAccidents(pattern string) map[faultKind]func() {
	toEach := func(harm func(path string)) func() {
		return func() {
			for _, path := range must.Get(filepath.Glob(filepath.Join(f.path, pattern))) {
				harm(path)
			}
		}
	}
	return map[faultKind]func(){
		lostCheckpoint: toEach(func(path string) { must.Do(os.Remove(path)) }),
		damagedCheckpoint: toEach(func(path string) {
			content := must.Get(os.ReadFile(path))
			clear(content[len(content)/2:])
			must.Do(os.WriteFile(path, content, 0o600))
		}),
	}
}
