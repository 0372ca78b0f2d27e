package web

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gofrs/flock"

	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/internal/secret"
)

// bearerSyntax is RFC 6750's, which also needs no quoting in a shell.
var bearerSyntax = regexp.MustCompile(`^[\w.~+/-]+=*$`)

// The data folder's own secret is for good. One that a server was given counts while that server runs.
func ownFolder(dataDir cli.DataDir) string   { return filepath.Join(dataDir.DataDir, "web") }
func givenFolder(dataDir cli.DataDir) string { return filepath.Join(ownFolder(dataDir), "given") }

// Token returns the secret that a data folder's web server asks for.
func Token(dataDir cli.DataDir) (string, error) {
	if inUse(givenFolder(dataDir)) {
		return readToken(givenFolder(dataDir))
	}
	return readToken(ownFolder(dataDir))
}

// Serving reports whether a web server is running in a data folder.
func Serving(dataDir cli.DataDir) bool {
	return inUse(ownFolder(dataDir)) || inUse(givenFolder(dataDir))
}

// EnsureToken returns the data folder's own secret, which it makes if there is none.
func EnsureToken(dataDir cli.DataDir) (string, error) {
	dir := ownFolder(dataDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	making := flock.New(filepath.Join(dir, "lock"))
	if err := making.Lock(); err != nil {
		return "", err
	}
	defer making.Close()
	if _, err := secret.Ensure(dir); err != nil {
		return "", err
	}
	return readToken(dir)
}

// chooseToken returns the secret that was given, or else the data folder's, and the folder that it is kept in.
func chooseToken(given string, dataDir cli.DataDir) (token, dir string, err error) {
	given = strings.TrimSpace(given)
	// A shell that has evaluated `usagebus env` gives the folder's own.
	if own, _ := readToken(ownFolder(dataDir)); given == "" || given == own {
		if token, err = EnsureToken(dataDir); err == nil || own != "" {
			return cmp.Or(token, own), ownFolder(dataDir), nil
		}
		return "", "", fmt.Errorf("cannot keep the page's secret (choose another --data-dir, or set USAGEBUS_HTTP_TOKEN): %w", err)
	}
	if err := checkToken(given, "--http-token"); err != nil {
		return "", "", err
	}
	dir = givenFolder(dataDir)
	if err := cmp.Or(os.MkdirAll(dir, 0o700), secret.Write(dir, given)); err != nil {
		slog.Info("cannot keep --http-token in the data folder, so usagebus env will not print it", "error", err)
	}
	return given, dir, nil
}

func readToken(dir string) (string, error) {
	token, err := secret.Read(dir)
	if err = cmp.Or(err, checkToken(token, secret.File(dir))); err != nil {
		return "", err
	}
	return token, nil
}

func checkToken(token, source string) error {
	if len(token) < secret.MinLength || !bearerSyntax.MatchString(token) {
		return fmt.Errorf("%s needs %d or more letters, digits or -._~+/, such as `openssl rand -hex 16` prints", source, secret.MinLength)
	}
	return nil
}

// useLock is shared by the running servers that ask for a folder's secret.
func useLock(dir string) *flock.Flock { return flock.New(secret.File(dir), flock.SetFlag(os.O_RDONLY)) }

func inUse(dir string) bool {
	lock := useLock(dir)
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}

// requireToken takes the secret from a header alone. A browser would add a cookie by
// itself, for any port of this host and for another site's requests; it never adds this.
func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		scheme, offered, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(offered)), []byte(token)) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="usagebus"`)
			http.Error(w, "send the secret as a bearer token: `usagebus env` prints it as USAGEBUS_HTTP_TOKEN", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
