package broker

import (
	"net/url"
	"path/filepath"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/internal/secret"
)

// IsOwn reports whether a URL has the secret of a data folder's broker, running or not.
func IsOwn(server string, dataDir cli.DataDir) bool {
	own, readErr := secret.Read(filepath.Join(dataDir.DataDir, bus.BrokerInstance))
	u, err := url.Parse(server)
	return readErr == nil && err == nil && u.User != nil && u.User.Username() == own
}
