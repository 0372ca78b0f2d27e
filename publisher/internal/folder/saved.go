package folder

import (
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

const namesFile = "node"

var format stored.Format[savedNames]

type savedNames struct {
	// Node is the name under which the broker last confirmed a tick, and Former the one before that.
	Node   string `msgpack:"node"`
	Former string `msgpack:"former"`
	Scope  string `msgpack:"scope"`
}

func load(dir string) (savedNames, error) {
	data, err := os.ReadFile(filepath.Join(dir, namesFile))
	if err != nil {
		return savedNames{}, err
	}
	return format.Unmarshal(data)
}

func save(dir string, names *savedNames) error {
	data, err := format.Marshal(names)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, namesFile)
	err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir))
	if err != nil && !exists(path) {
		// A full disk still takes an empty file, which keeps this folder from passing for a flat one.
		_ = os.WriteFile(path, nil, 0o600)
	}
	return err
}
