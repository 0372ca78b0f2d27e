package bus

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

const (
	waiting = "waiting for the broker"
	refused = "the broker refused the credentials; trying again"
)

// connectionLog reports each change of a connection's state once. The client
// calls its handlers one at a time.
type connectionLog struct {
	ctx     context.Context
	client  string
	server  string // without credentials
	trouble string // what was last reported; empty while all is well
}

func (l *connectionLog) handlers() []nats.Option {
	sometimes := rate.Sometimes{Interval: time.Minute}
	return []nats.Option{
		nats.ConnectHandler(l.connected),
		nats.ReconnectHandler(l.connected),
		nats.DisconnectErrHandler(l.failed),
		nats.ReconnectErrHandler(l.failed),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) {
			if isRefusal(err) {
				l.failed(conn, err)
				return
			}
			// Ensure reports the first. The second is tidying up, which the server also does.
			if isDenied(err, "$JS.API.STREAM.") || isDenied(err, "$JS.API.CONSUMER.DELETE.") {
				return
			}
			sometimes.Do(func() { l.log(slog.LevelWarn, "trouble on the connection to the broker", "error", err) })
		}),
	}
}

func (l *connectionLog) connected(*nats.Conn) {
	if l.trouble != "" {
		l.log(slog.LevelInfo, "connected to the broker")
	}
	l.trouble = ""
}

func (l *connectionLog) failed(_ *nats.Conn, err error) {
	trouble := waiting
	if isRefusal(err) {
		trouble = refused
	}
	if err != nil && l.trouble != trouble && l.trouble != refused {
		l.trouble = trouble
		l.log(slog.LevelWarn, trouble, "reason", err)
	}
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
