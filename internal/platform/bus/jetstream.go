package bus

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// domains has the --js-domain of each connection that has one. It travels with the
// connection, so that no part of a program can ask another JetStream by mistake.
var domains sync.Map // of weak.Pointer[nats.Conn] to string

// JetStream returns the JetStream that keeps the fleet's streams. It is the one way to get it.
func JetStream(conn *nats.Conn, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	if domain := Domain(conn); domain != "" {
		return jetstream.NewWithDomain(conn, domain, options...)
	}
	return jetstream.New(conn, options...)
}

// Domain returns the --js-domain that a connection was made with, or "".
func Domain(conn *nats.Conn) string {
	domain, found := domains.Load(weak.Make(conn))
	if !found {
		return ""
	}
	return domain.(string)
}

func setDomain(conn *nats.Conn, domain string) {
	key := weak.Make(conn)
	domains.Store(key, domain)
	runtime.AddCleanup(conn, func(key weak.Pointer[nats.Conn]) { domains.Delete(key) }, key)
}

// checkDomain refuses what cannot be one token of a subject.
func checkDomain(domain string) error {
	if strings.ContainsAny(domain, ".*> \t\r\n") {
		return errors.New("--js-domain takes the `domain` of a server's jetstream block, which has no dot, space or wildcard")
	}
	return nil
}
