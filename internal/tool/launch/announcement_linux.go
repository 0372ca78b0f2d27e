package launch

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/platform/announce"
)

// announcement is a file that asks the publisher to track a process tree. It names
// the launcher as the root, since that outlives the command and so still has its CPU
// time when the publisher looks.
type announcement struct {
	path string
	file announce.File
}

func newAnnouncement(job Job) (*announcement, error) {
	if job.AnnounceDir == "" {
		return nil, errors.New("--announce-dir is empty")
	}
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	stat, err := self.Stat()
	if err != nil {
		return nil, err
	}
	if err := announce.MakeDir(job.AnnounceDir); err != nil {
		return nil, err
	}
	a := &announcement{
		path: filepath.Join(job.AnnounceDir, "run-"+rand.Text()),
		file: announce.File{
			Pid: self.PID, Start: stat.Starttime, Name: job.Name, Memory: job.Memory, CPUs: job.CPUs, Supervisor: true,
		},
	}
	// The publisher takes a tenant only from root, and finds out for itself whose other jobs are.
	if os.Geteuid() == 0 {
		a.file.Tenant = job.Tenant
	}
	return a, a.write()
}

// write replaces the file whole. It does not sync: the file means nothing after a reboot.
func (a *announcement) write() error {
	draft := filepath.Join(filepath.Dir(a.path), "."+rand.Text())
	defer os.Remove(draft)
	if err := os.WriteFile(draft, a.file.Text(), 0o644); err != nil {
		return err
	}
	// The publisher may run as another user, so it must be readable whatever the umask.
	return errors.Join(os.Chmod(draft, 0o644), os.Rename(draft, a.path))
}

func (a *announcement) finish(*summary) {
	a.file.Ended = true
	if err := a.write(); err != nil {
		say("cannot announce the end: %v", err)
	}
}

func (a *announcement) remove() error {
	if err := os.Remove(a.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
