package bus

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/platform/cli"
)

// BrokerInstance is the embedded broker's subfolder of the data folder.
const BrokerInstance = "broker"

// BrokerDir returns the embedded broker's folder.
func BrokerDir(dataDir cli.DataDir) string { return filepath.Join(dataDir.DataDir, BrokerInstance) }

func urlFile(dataDir cli.DataDir) string { return filepath.Join(BrokerDir(dataDir), "url") }

// Announce tells the programs of a data folder where its broker is, until the
// result is closed or the process dies. The file counts only while it is
// locked, so the secret never goes to whoever takes a dead broker's port.
func Announce(dataDir cli.DataDir, local, remote *url.URL) (io.Closer, error) {
	path := urlFile(dataDir)
	if err := renameio.WriteFile(path, []byte(local.String()+"\n"+remote.String()+"\n"), 0o600, renameio.IgnoreUmask(), renameio.WithTempDir(BrokerDir(dataDir))); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	return lock, lock.Lock()
}

// EmbeddedURL returns the address and secret of the broker that is running in a data folder.
func EmbeddedURL(dataDir cli.DataDir) (*url.URL, error) { return announced(dataDir, 0) }

// RemoteURL is EmbeddedURL for other machines.
func RemoteURL(dataDir cli.DataDir) (*url.URL, error) { return announced(dataDir, 1) }

func announced(dataDir cli.DataDir, line int) (*url.URL, error) {
	path := urlFile(dataDir)
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	abandoned, err := lock.TryRLock()
	_ = lock.Close()
	if abandoned || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no broker is running in %s, or it waits for room on the disk: start `usagebus up` or `usagebus broker`, or give --server or another --data-dir", dataDir.DataDir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the broker's address (run as its user, or give --server): %w", err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	broker, err := url.Parse(strings.Split(string(content)+"\n", "\n")[line])
	if err != nil || broker.User == nil {
		return nil, fmt.Errorf("%s is damaged: restart the broker", path)
	}
	return broker, nil
}

// embeddedDialer looks the broker up at each attempt, and gives out the secret
// that came with the address it dialled. The client calls both methods under its lock.
type embeddedDialer struct {
	dataDir cli.DataDir
	token   string
}

func (d *embeddedDialer) Dial(network, _ string) (net.Conn, error) {
	broker, err := EmbeddedURL(d.dataDir)
	if err != nil {
		return nil, err
	}
	d.token = broker.User.Username()
	return net.DialTimeout(network, broker.Host, nats.DefaultTimeout)
}

func (d *embeddedDialer) secret() string { return d.token }
