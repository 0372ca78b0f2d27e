package bus

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	waiting = "waiting for the broker"
	refused = "the broker refused the credentials; trying again"
)

// maxSaid bounds the different errors that are logged in a minute.
const maxSaid = 20

// numbers are what differs between two errors of one kind, such as a port.
var numbers = regexp.MustCompile(`\d+`)

// connectionLog reports each kind of trouble on a connection, without repeating itself.
// The client calls its handlers one at a time.
type connectionLog struct {
	ctx    context.Context
	client string
	server string // without credentials

	reasons  kinds // why the connection has been down; empty while it is up
	troubles kinds // what has gone wrong on it since
	since    time.Time
}

// kinds is a bounded set of the kinds of error that have been logged.
type kinds []string

// add reports whether an error is of a new kind, and there was room for it.
func (k *kinds) add(text string) bool {
	kind := numbers.ReplaceAllString(strings.ToLower(text), "")
	if len(*k) == maxSaid || slices.Contains(*k, kind) {
		return false
	}
	*k = append(*k, kind)
	return true
}

func (l *connectionLog) handlers() []nats.Option {
	return []nats.Option{
		nats.ConnectHandler(l.connected),
		nats.ReconnectHandler(l.connected),
		nats.DisconnectErrHandler(l.failed),
		nats.ReconnectErrHandler(l.failed),
		nats.ErrorHandler(l.troubled),
		nats.ClosedHandler(l.closed),
	}
}

func (l *connectionLog) connected(*nats.Conn) {
	if len(l.reasons) > 0 {
		l.log(slog.LevelInfo, "connected to the broker")
	}
	l.reasons = nil
}

// failed reports each new reason, since the first of an outage, such as a restart, may hide the one that lasts.
func (l *connectionLog) failed(_ *nats.Conn, err error) {
	if err == nil {
		return
	}
	message, kind := waiting, err.Error()
	if isRefusal(err) {
		message, kind = refused, refused
	}
	if l.reasons.add(kind) {
		l.log(slog.LevelWarn, message, "reason", err)
	}
}

func (l *connectionLog) troubled(conn *nats.Conn, _ *nats.Subscription, err error) {
	if isRefusal(err) {
		l.failed(conn, err)
		return
	}
	// Ensure reports the first two. The third is tidying up, which the server also does.
	if isDenied(err, ".API.STREAM.INFO.") || isDenied(err, ".API.STREAM.CREATE.") || isDenied(err, ".API.CONSUMER.DELETE.") {
		return
	}
	if time.Since(l.since) > time.Minute {
		l.troubles, l.since = nil, time.Now()
	}
	if l.troubles.add(err.Error()) {
		l.log(slog.LevelWarn, "trouble on the connection to the broker", "error", err)
	}
}

// closed is called only if the client gives up by itself, which it does on an error that it does not know.
func (l *connectionLog) closed(conn *nats.Conn) {
	l.log(slog.LevelError, "the connection to the broker is closed for good", "reason", conn.LastError())
}

func (l *connectionLog) log(level slog.Level, message string, attrs ...any) {
	if l.ctx.Err() == nil {
		slog.With("client", l.client, "server", l.server).Log(l.ctx, level, message, attrs...)
	}
}

func isRefusal(err error) bool {
	// During the handshake the client passes on the server's words, unwrapped.
	return err != nil && (strings.Contains(strings.ToLower(err.Error()), nats.AUTHORIZATION_ERR) ||
		errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked))
}
