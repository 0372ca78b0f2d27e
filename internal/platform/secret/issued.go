package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
)

// A folder remembers each secret that it has had, as an empty file named by the secret's digest. A shell keeps
// what `usagebus env` printed after that secret is deleted, and it must not then pass for one that the user chose.
func issuedFile(dir, secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return filepath.Join(dir, "issued", hex.EncodeToString(digest[:]))
}

func remember(dir, secret string) error {
	path := issuedFile(dir, secret)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

// WasIssued reports whether a secret is the folder's own, or once was.
func WasIssued(dir, secret string) bool {
	if own, err := Read(dir); err == nil && own == secret {
		return true
	}
	_, err := os.Stat(issuedFile(dir, secret))
	return err == nil
}
