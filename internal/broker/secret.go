package broker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
)

const (
	secretFile     = "secret"
	minSecretBytes = 16
)

// IsOwn reports whether a URL has the secret of a data folder's broker, running or not.
func IsOwn(server string, dataDir cli.DataDir) bool {
	secret, readErr := os.ReadFile(filepath.Join(dataDir.DataDir, bus.BrokerInstance, secretFile))
	u, err := url.Parse(server)
	return readErr == nil && err == nil && u.User != nil && u.User.Username() == strings.TrimSpace(string(secret))
}

// loadSecret returns the secret in the broker's folder, which it makes at the first start.
func loadSecret(dir string) (string, error) {
	path := filepath.Join(dir, secretFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		secret := rand.Text()
		return secret, renameio.WriteFile(path, []byte(secret+"\n"), 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the broker's secret: %w", err)
	}
	// To the server, an empty secret means that everyone is admitted.
	secret := strings.TrimSpace(string(content))
	if len(secret) < minSecretBytes {
		return "", fmt.Errorf("the secret in %s has fewer than %d characters: delete the file, and a new one is made", path, minSecretBytes)
	}
	return secret, os.Chmod(path, 0o600)
}
