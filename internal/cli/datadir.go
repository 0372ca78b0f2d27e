package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/usagebus/usagebus/schema"
)

// DataDir is the flag for the folder that the programs share.
type DataDir struct {
	DataDir string `default:"${data_dir}" type:"path" placeholder:"DIR" help:"Folder for state and the embedded broker's secret (${default})."`
}

// Instance is one program's own subfolder of the data folder.
type Instance struct {
	Dir  string
	lock *flock.Flock
}

// Lock makes and locks the subfolder of the named instance.
func (d DataDir) Lock(instance string) (*Instance, error) {
	dir := filepath.Join(d.DataDir, schema.Token(instance))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the data folder (choose another with --data-dir): %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
	case !locked:
		return nil, fmt.Errorf("the instance %q is already running in %s: stop it, or give this one another --instance or --data-dir", instance, d.DataDir)
	}
	return &Instance{Dir: dir, lock: lock}, nil
}

// Close lets another program take the instance.
func (i *Instance) Close() error { return i.lock.Close() }

func defaultDataDir() string {
	if os.Geteuid() == 0 {
		return "/var/lib/usagebus"
	}
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "usagebus")
	}
	return filepath.Join(cmp.Or(os.Getenv("HOME"), "~"), ".local/state/usagebus")
}
