package listen

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// certificate is a pair of files that may be renewed while a server runs.
type certificate struct {
	certFile, keyFile string
	warnings          rate.Sometimes

	mu              sync.Mutex
	certPEM, keyPEM []byte
	current         *tls.Certificate
}

func loadCertificate(certFile, keyFile string) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, warnings: rate.Sometimes{Interval: time.Minute}}
	return c, c.reload()
}

// get serves each handshake. A renewal writes two files, so the last good pair serves while they do not match.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.reload(); err != nil {
		c.warnings.Do(func() { slog.Warn("cannot load the renewed certificate, so the earlier one is served", "error", err) })
	}
	return c.current, nil
}

// reload compares contents, since tools that copy files or swap links may keep their times.
func (c *certificate) reload() error {
	certPEM, certErr := os.ReadFile(c.certFile)
	keyPEM, keyErr := os.ReadFile(c.keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return errors.Unwrap(err) // the path may be the key itself, given by mistake
	}
	if c.current != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	c.certPEM, c.keyPEM, c.current = certPEM, keyPEM, &pair
	return nil
}
