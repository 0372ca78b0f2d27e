// Package lab gives tests real parts: cgroups on a private host, workloads to
// run in them, block devices, and the built programs.
package lab

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/must"
)

const (
	// The script sets this for its command.
	insideVariable = "LAB_PRIVATE_HOST"
	// A file that the tests remove on entry, to tell their failure from the script's.
	ticketVariable = "LAB_TICKET"

	// Patience bounds each wait. It allows for an emulated guest on a loaded machine.
	Patience = 60 * time.Second
)

//go:embed private-host
var privateHost string

// Main is the body of TestMain. As root it runs the tests inside a private
// host, where /sys/fs/cgroup is real and empty, the network is loopback alone,
// and nothing outlives the run. The test binary is also the workload process.
func Main(m *testing.M) {
	if work := os.Getenv(workVariable); work != "" {
		fmt.Fprintln(os.Stderr, "workload:", runWork(work))
		os.Exit(1)
	}
	if InPrivateHost() {
		_ = os.Remove(os.Getenv(ticketVariable))
	} else if os.Geteuid() == 0 {
		if status, entered := rerunInPrivateHost(); entered {
			os.Exit(status)
		}
	}
	status := m.Run()
	removeBuiltPrograms()
	os.Exit(status)
}

// InPrivateHost reports whether this process runs under the private-host script.
func InPrivateHost() bool { return os.Getenv(insideVariable) != "" }

// PrivateHost returns a command that runs a program in a private host of its own.
func PrivateHost(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-c", privateHost, "private-host", program}, args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// The script cleans up on SIGTERM.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func rerunInPrivateHost() (status int, entered bool) {
	ticket, err := os.CreateTemp("", "lab-ticket")
	if err != nil {
		return 0, false
	}
	_ = ticket.Close()
	cmd := PrivateHost(context.Background(), os.Args[0], os.Args[1:]...)
	cmd.Env = append(os.Environ(), ticketVariable+"="+ticket.Name())
	_ = cmd.Run()
	return cmd.ProcessState.ExitCode(), os.Remove(ticket.Name()) != nil
}

// Unavailable skips a test for lack of something, or fails it under CI=true,
// where every test must run.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// NeedPrivateHost skips a test that does not run in a private host.
func NeedPrivateHost(t testing.TB) {
	t.Helper()
	if !InPrivateHost() {
		Unavailable(t, "needs real cgroups: root that may mount and unshare, with bash, util-linux and iproute2, and lab.Main in TestMain")
	}
}

// Need returns the path of someone else's program, or skips the test.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Unavailable(t, "needs "+program+", which is not installed")
	}
	return path
}

// AnyKernel marks a test that the cgroup version does not bear on. It runs
// beside others, and is left out of the slow cgroup v2 guest.
func AnyKernel(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("does not depend on the cgroup version")
	}
	t.Parallel()
}

// Eventually waits until done reports true, and fails the test after [Patience].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
	}
}

// RunAtOnce runs subtests side by side, however few the cores. It is for those that mostly wait.
func RunAtOnce(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// Files maps paths to contents. A path that ends in "/" is a folder, and a
// content of "-> TARGET" makes a symbolic link.
type Files map[string]string

// Tree writes a fake root file system, later sets over earlier ones, and returns its folder.
func Tree(t testing.TB, sets ...Files) string {
	t.Helper()
	root := t.TempDir()
	Write(t, root, sets...)
	return root
}

// File writes a file that only its owner may read, in a new folder, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Write adds files to a tree. It rewrites in place, so that a descriptor
// held open sees the change, as it does on a kernel file.
func Write(t testing.TB, root string, sets ...Files) {
	t.Helper()
	for _, files := range sets {
		for name, content := range files {
			path := filepath.Join(root, name)
			must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
			switch target, isLink := strings.CutPrefix(content, "-> "); {
			case isLink:
				must.Succeed(t, os.Symlink(target, path))
			case strings.HasSuffix(name, "/"):
				must.Succeed(t, os.MkdirAll(path, 0o755))
			default:
				must.Succeed(t, os.WriteFile(path, []byte(content), 0o644))
			}
		}
	}
}
