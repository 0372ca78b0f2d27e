// Package secret keeps a server's secret in its folder, for its owner alone to read.
package secret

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

// MinLength is the fewest characters in a secret. To a server, an empty one would admit everyone.
const MinLength = 16

// File returns the path of a folder's secret.
func File(dir string) string { return filepath.Join(dir, "secret") }

// Read returns a folder's secret.
func Read(dir string) (string, error) {
	content, err := os.ReadFile(File(dir))
	if err != nil {
		return "", fmt.Errorf("cannot read the secret: %w", err)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if len(secret) < MinLength {
		return "", fmt.Errorf("the secret in %s has fewer than %d characters: delete the file, and a new one is made", File(dir), MinLength)
	}
	return secret, nil
}

// Ensure is Read, but makes the secret if there is none. The caller holds a lock on the folder.
func Ensure(dir string) (string, error) { return EnsureWith(dir, rand.Text()) }

// EnsureWith is Ensure with the secret to keep if there is none.
func EnsureWith(dir, fresh string) (string, error) {
	secret, err := Read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		secret = fresh
		err = Write(dir, secret)
	}
	if err != nil {
		return "", err
	}
	if err := os.Chmod(File(dir), 0o600); err != nil {
		return "", err
	}
	return secret, remember(dir, secret)
}

// Write replaces a folder's secret.
func Write(dir, secret string) error {
	return renameio.WriteFile(File(dir), []byte(secret+"\n"), 0o600, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(dir))
}
