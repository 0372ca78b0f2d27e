package launch

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// gateName is argv[0] of the copy of this program that waits to be put in
// its cgroup, and then becomes the command. So nothing that the command does
// is charged elsewhere, on any kernel and cgroup version.
const gateName = "usagebus-run-gate"

// Gate must be called first in a program that calls [Run]. In the copy that
// Run starts, it does not return.
func Gate() {
	if len(os.Args) < 3 || os.Args[0] != gateName {
		return
	}
	fd, _ := strconv.Atoi(os.Args[1])
	command := os.Args[2:]
	path, err := exec.LookPath(command[0])
	// As in a shell, a PATH that names the current folder is obeyed.
	if errors.Is(err, exec.ErrDot) {
		err = nil
	}
	if !handshake(os.NewFile(uintptr(fd), "gate")) {
		os.Exit(StatusFailed)
	}
	if err == nil {
		err = syscall.Exec(path, command, os.Environ())
	}
	// As in a shell, a script with no #! line is run by sh.
	if errors.Is(err, unix.ENOEXEC) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, command[1:]...), os.Environ())
	}
	say("cannot run %q: %v", command[0], cause(err))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		os.Exit(StatusNotFound)
	}
	os.Exit(StatusNotExecutable)
}

func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// handshake tells the launcher that we are ready, and reports whether it lets us go on.
func handshake(socket *os.File) bool {
	defer socket.Close()
	_, _ = socket.Write([]byte{0})
	n, _ := socket.Read(make([]byte, 1))
	return n == 1
}

// gate is the launcher's end of the socket. If it is closed before open is called, the waiting process exits.
type gate struct {
	*os.File
	pid int
}

// startGated returns once the process waits at the gate.
func startGated(command []string) (*gate, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	// The other end keeps its number in the child, so that it replaces no descriptor that the caller passes on.
	unix.CloseOnExec(ends[0])
	g := &gate{File: os.NewFile(uintptr(ends[0]), "gate")}
	g.pid, err = syscall.ForkExec("/proc/self/exe", append([]string{gateName, strconv.Itoa(ends[1])}, command...),
		&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	_ = unix.Close(ends[1])
	if err != nil {
		_ = g.Close()
		return nil, err
	}
	_, _ = g.Read(make([]byte, 1)) // If the process has died, waiting for it will say so.
	return g, nil
}

func (g *gate) open() {
	_, _ = g.Write([]byte{0})
	_ = g.Close()
}
