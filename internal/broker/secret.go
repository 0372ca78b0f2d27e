package broker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

const minSecretBytes = 16

// loadSecret returns the secret in the broker's folder, which it makes at the first start.
func loadSecret(dir string) (string, error) {
	path := filepath.Join(dir, "secret")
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
