package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/must"
)

const (
	workVariable = "LAB_WORK"
	readyLine    = "workload ready"
	blockBytes   = 64 << 10
)

// Work is what a workload process does, in the order of the fields. Then it
// sleeps until it is killed.
type Work struct {
	HoldBytes int // anonymous memory, touched and kept

	File       string // a file or a Disk's Path
	WriteBytes int    // written to File and synced, in blocks of 64 KiB
	ReadBytes  int    // then read from its start
	Direct     bool   // bypass the page cache

	BurnFor time.Duration // CPU time to use, some of it in the kernel

	// At most one of these follows, once Start has returned.
	Burn   bool // use a core for ever
	Repeat bool // write and read File again and again
	OOM    bool // allocate until killed; the cgroup needs a memory limit
	Exit   bool
}

// Start runs work in the cgroup, charged to it from its first instruction,
// and returns when the steps up to BurnFor are done.
func (c *Cgroup) Start(work Work) *Process {
	c.t.Helper()
	if work.OOM && !c.hasMemoryLimit() {
		c.t.Fatal("OOM work needs Limits.MemoryBytes on its cgroup or a parent")
	}
	self, err := os.Executable()
	must.Succeed(c.t, err)
	encoded, err := json.Marshal(work)
	must.Succeed(c.t, err)

	// The shell holds the process back until it is in the cgroup.
	cmd := exec.Command("sh", "-c", `read -r _ && exec "$0"`, self)
	cmd.Env = append(os.Environ(), workVariable+"="+string(encoded))
	gate, err := cmd.StdinPipe()
	must.Succeed(c.t, err)
	p := startProcess(c.t, cmd)
	c.processes = append(c.processes, p)
	c.Add(p.Pid)
	_, err = io.WriteString(gate, "\n")
	must.Succeed(c.t, err)
	p.WaitFor(readyLine)
	return p
}

// runWork returns only if the work fails.
func runWork(encoded string) error {
	var work Work
	if err := json.Unmarshal([]byte(encoded), &work); err != nil {
		return err
	}
	if _, err := allocate(work.HoldBytes); err != nil {
		return err
	}
	if err := work.transfer(); err != nil {
		return err
	}
	for until := cpuTime() + work.BurnFor; cpuTime() < until; {
		spin()
	}
	fmt.Println(readyLine)
	for {
		switch {
		case work.Exit:
			os.Exit(0)
		case work.Burn:
			spin()
		case work.Repeat:
			if err := work.transfer(); err != nil {
				return err
			}
		case work.OOM:
			if _, err := allocate(1 << 20); err != nil {
				return err
			}
		default:
			time.Sleep(time.Hour)
		}
	}
}

// allocate maps page-aligned memory outside Go's heap, and touches all of it.
func allocate(bytes int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, max(bytes, 1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return memory, err
}

func (w Work) transfer() error {
	if w.File == "" {
		return nil
	}
	flags := os.O_RDWR | os.O_CREATE
	if w.Direct {
		flags |= unix.O_DIRECT
	}
	file, openErr := os.OpenFile(w.File, flags, 0o600)
	block, err := allocate(blockBytes)
	if err := errors.Join(openErr, err); err != nil {
		return err
	}
	defer file.Close()
	for offset := 0; offset < w.WriteBytes; offset += blockBytes {
		if _, err := file.WriteAt(block, int64(offset)); err != nil {
			return err
		}
	}
	if err := file.Sync(); err != nil {
		return err
	}
	for offset := 0; offset < w.ReadBytes; offset += blockBytes {
		if _, err := file.ReadAt(block, int64(offset)); err != nil {
			return err
		}
	}
	return nil
}

// spin uses a moment of CPU in user mode and another in the kernel.
func spin() {
	for range 20_000 {
	}
	for range 20 {
		cpuTime()
	}
}

func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}
