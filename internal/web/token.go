package web

import (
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

func folder(dataDir cli.DataDir) string { return filepath.Join(dataDir.DataDir, "web") }

// Token returns the secret that the web servers of a data folder ask for.
func Token(dataDir cli.DataDir) (string, error) {
	token, err := secret.Read(folder(dataDir))
	if err != nil {
		return "", err
	}
	return token, checkToken(token, secret.File(folder(dataDir)))
}

// EnsureToken is Token, but makes the secret if there is none.
func EnsureToken(dataDir cli.DataDir) (string, error) {
	dir := folder(dataDir)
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
	return Token(dataDir)
}

// chooseToken returns the secret that was given, or else the data folder's.
func chooseToken(given string, dataDir cli.DataDir) (string, error) {
	if given = strings.TrimSpace(given); given == "" {
		token, err := EnsureToken(dataDir)
		if err != nil {
			return "", fmt.Errorf("cannot keep the page's secret (choose another --data-dir, or set USAGEBUS_HTTP_TOKEN): %w", err)
		}
		return token, nil
	}
	if err := checkToken(given, "--http-token"); err != nil {
		return "", err
	}
	if kept, _ := Token(dataDir); kept != given {
		err := os.MkdirAll(folder(dataDir), 0o700)
		if err == nil {
			err = secret.Write(folder(dataDir), given)
		}
		if err != nil {
			slog.Warn("cannot keep --http-token in the data folder, so usagebus env will not print it", "error", err)
		}
	}
	return given, nil
}

func checkToken(token, source string) error {
	if len(token) < secret.MinLength || !bearerSyntax.MatchString(token) {
		return fmt.Errorf("%s needs %d or more letters, digits or -._~+/, such as `openssl rand -hex 16` prints", source, secret.MinLength)
	}
	return nil
}

// servingLock is shared by the servers that run in a data folder.
func servingLock(dataDir cli.DataDir) *flock.Flock {
	return flock.New(secret.File(folder(dataDir)), flock.SetFlag(os.O_RDONLY))
}

// Serving reports whether a web server is running in a data folder.
func Serving(dataDir cli.DataDir) bool {
	lock := servingLock(dataDir)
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
