package broker

import (
	"net/url"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/platform/secret"
)

// IsOwn reports whether a URL has a secret that a data folder's broker has, or once had.
func IsOwn(server string, dataDir cli.DataDir) bool {
	u, err := url.Parse(server)
	return err == nil && u.User != nil && secret.WasIssued(bus.BrokerDir(dataDir), u.User.Username())
}
