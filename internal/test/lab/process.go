package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/test/must"
)

// Process is a running program or workload. It is killed when the test ends,
// and its output is logged if the test failed.
type Process struct {
	Pid int

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr Buffer
	exited         chan struct{}
}

// Start starts a program.
func Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	return StartCommand(t, exec.Command(program, args...))
}

// Output runs a program to its end and returns its standard output. It fails the test if the program fails.
func Output(t testing.TB, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = neutralEnvironment()
	p := startProcess(t, cmd)
	defer p.Signal(syscall.SIGKILL)
	if status := p.Wait(); status != 0 {
		t.Fatalf("%s %q: exit status %d: %s", program, args, status, tail(p.Stdout())+p.Stderr())
	}
	return p.Stdout()
}

// StartCommand starts a command that has its own environment, folder or user.
// Without an environment it gets the test's, less what would steer our programs.
func StartCommand(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	if cmd.Env == nil {
		cmd.Env = neutralEnvironment()
	}
	p := startProcess(t, cmd)
	t.Cleanup(func() {
		p.Signal(syscall.SIGKILL)
		p.Wait()
		if t.Failed() {
			t.Logf("%v\nstdout: %s\nstderr: %s", cmd, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func neutralEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "NATS_") || strings.HasPrefix(variable, "USAGEBUS_")
	})
}

func startProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = 5 * time.Second
	must.Succeed(t, cmd.Start())
	p.Pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	return p
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// WaitFor waits until either output matches a regular expression, in which ^
// and $ match at each line, and returns the match and its groups.
func (p *Process) WaitFor(pattern string) []string {
	p.t.Helper()
	expression := regexp.MustCompile("(?m)" + pattern)
	var match []string
	Eventually(p.t, p.name()+" to print "+pattern, func() bool {
		exited := p.Exited()
		match = expression.FindStringSubmatch(p.Stdout() + "\n" + p.Stderr())
		if match == nil && exited {
			p.t.Fatalf("%s ended (%v) before it printed %s: %s", p.name(), p.cmd.ProcessState, pattern, tail(p.Stderr()))
		}
		return match != nil
	})
	return match
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Pause sends SIGSTOP, and waits until every thread has stopped, which on a slow machine takes a while.
func (p *Process) Pause() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Poll(p.t, p.name()+" to pause", func() bool {
		threads, err := procfs.AllThreads(p.cmd.Process.Pid)
		for _, thread := range threads {
			if stat, err := thread.Stat(); err != nil || stat.State != "T" {
				return false
			}
		}
		return err == nil
	})
}

// Wait waits for the end, and returns the exit status: -1 for death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("waited %v for %v to end", Patience, p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends a signal, and fails the test unless the process then exits with status 0.
func (p *Process) Stop(signal os.Signal) {
	p.t.Helper()
	if p.Exited() {
		p.t.Fatalf("%s ended (%v) before it was stopped", p.name(), p.cmd.ProcessState)
	}
	p.Signal(signal)
	if p.Wait() != 0 {
		p.t.Errorf("%s did not stop cleanly on %q: %v", p.name(), signal, p.cmd.ProcessState)
	}
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

func tail(text string) string { return text[max(0, len(text)-2000):] }

// Buffer collects text that one goroutine writes while another reads it.
type Buffer struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.String()
}
