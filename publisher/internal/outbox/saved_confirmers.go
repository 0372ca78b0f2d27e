package outbox

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

// confirmersFile exists only behind a leaf node. Without it, a publisher that restarts
// while the hub is away would take the leaf for the whole system, and hand it the outbox.
const confirmersFile = "confirmers"

var confirmersFormat stored.Format[savedConfirmers]

type savedConfirmers struct {
	// Servers are the hosts of --server. What was learnt of them says nothing of others.
	Servers string `msgpack:"servers"`
	// Domains are those beyond the servers whose streams have confirmed ticks.
	Domains []string `msgpack:"domains"`
}

// loadConfirmers returns the domains that earlier runs met beyond the same servers.
func loadConfirmers(path, servers string) []string {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var saved savedConfirmers
	if err == nil {
		saved, err = confirmersFormat.Unmarshal(data)
	}
	if err != nil {
		slog.Warn("cannot read which streams confirmed earlier ticks, so that is learnt again", "file", path, "error", err)
		return nil
	}
	if saved.Servers != servers {
		return nil
	}
	return saved.Domains
}

func saveConfirmers(path string, saved savedConfirmers) error {
	data, err := confirmersFormat.Marshal(&saved)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
