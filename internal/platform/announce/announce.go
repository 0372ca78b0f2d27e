// Package announce is the file in which a process tree is made known to a publisher.
package announce

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/usagebus/usagebus/internal/text/size"
)

const (
	// MaxBytes is the size past which a file is refused.
	MaxBytes = 4096
	// DefaultDir is the default of [Folder]. Anyone may make it, it is
	// emptied at boot, and systemd's PrivateTmp does not hide it.
	DefaultDir = "/dev/shm/usagebus"
	// DirMode lets all users add files, and remove only their own.
	DirMode = fs.ModeSticky | 0o777

	version = "1"
)

// Folder is the flag that a publisher and those who announce must agree on.
type Folder struct {
	AnnounceDir string `default:"/dev/shm/usagebus" placeholder:"DIR" help:"Folder in which process trees are announced (${default}); empty for none."`
}

// MakeDir makes the folder, but not its parents, if it is missing.
func MakeDir(dir string) error {
	switch err := os.Mkdir(dir, DirMode); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return os.Chmod(dir, DirMode) // the umask has narrowed it
}

// File is one announcement. All but Pid may be zero.
type File struct {
	Pid int
	// Start is field 22 of /proc/PID/stat.
	Start        uint64
	Name, Tenant string
	Memory       size.Bytes
	CPUs         float64
	// Supervisor says that the process only waits for the workload, which is its descendants.
	Supervisor bool
	// Ended asks for the last reading to be taken now.
	Ended bool
}

// Text returns the file's content.
func (f File) Text() []byte {
	return fmt.Appendf(nil, "version=%s\npid=%d\nstart=%d\nname=%q\ntenant=%q\nmemory=%d\ncpus=%g\nsupervisor=%t\nended=%t\n",
		version, f.Pid, f.Start, f.Name, f.Tenant, f.Memory, f.CPUs, f.Supervisor, f.Ended)
}

// Parse reads lines of key=value.
func Parse(text []byte) (File, error) {
	var f File
	seen := map[string]bool{}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		if !found {
			return File{}, fmt.Errorf("line %d is not key=value in UTF-8", i+1)
		}
		if seen[key] {
			return File{}, fmt.Errorf("line %d: %s is given twice", i+1, key)
		}
		seen[key] = true
		if err := f.set(key, unquote(strings.TrimSpace(value))); err != nil {
			return File{}, fmt.Errorf("line %d: %.40q: %w", i+1, key, err)
		}
	}
	if !seen["version"] || f.Pid <= 0 {
		return File{}, errors.New("an announcement needs version=" + version + " and a pid above 0")
	}
	return f, nil
}

func (f *File) set(key, value string) (err error) {
	switch key {
	case "version":
		if value != version {
			err = fmt.Errorf("this program reads version %s, not %.40q", version, value)
		}
	case "pid":
		f.Pid, err = strconv.Atoi(value)
	case "start":
		f.Start, err = strconv.ParseUint(value, 10, 64)
	case "name":
		f.Name = value
	case "tenant":
		f.Tenant = value
	case "memory":
		f.Memory, err = size.Parse(value)
	case "cpus":
		if f.CPUs, err = strconv.ParseFloat(value, 64); err != nil || !(f.CPUs >= 0 && f.CPUs < 1e6) {
			err = fmt.Errorf("%.40q is not a number of cores", value)
		}
	case "supervisor":
		f.Supervisor, err = strconv.ParseBool(value)
	case "ended":
		f.Ended, err = strconv.ParseBool(value)
	default:
		err = errors.New("the keys are version, pid, start, name, tenant, memory, cpus, supervisor and ended")
	}
	return err
}

func unquote(value string) string {
	if len(value) > 1 && value[0] == '\'' && value[len(value)-1] == '\'' {
		return value[1 : len(value)-1]
	}
	if inner, err := strconv.Unquote(value); err == nil {
		return inner
	}
	return value
}
