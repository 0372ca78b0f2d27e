package broker

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// serverLog passes on the server's warnings and errors. A fatal error during
// the start becomes Start's own.
type serverLog struct {
	fatal   chan error
	started atomic.Bool
}

// Anyone on the machine can cause a line, by connecting without the secret.
var logLimit = rate.NewLimiter(rate.Every(10*time.Second), 10)

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Errorf(format string, args ...any) { l.Warnf(format, args...) }

func (*serverLog) Warnf(format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if !isRoutine(detail) && logLimit.Allow() {
		slog.Warn("the embedded broker reports trouble", "detail", detail)
	}
}

// isRoutine knows the requests that our own programs make, and do without if their role forbids them.
func isRoutine(detail string) bool {
	const denied = `Publish Violation - Subject "$JS.API.`
	return strings.Contains(detail, denied+"STREAM.INFO.") || strings.Contains(detail, denied+"CONSUMER.DELETE.")
}

func (l *serverLog) Fatalf(format string, args ...any) {
	failure := fatalError{text: fmt.Sprintf(format, args...)}
	if l.started.Load() {
		slog.Error("the embedded broker failed", "detail", failure.text)
		return
	}
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			failure.cause = cause
		}
	}
	select {
	case l.fatal <- failure:
	default:
	}
}

type fatalError struct {
	text  string
	cause error
}

func (e fatalError) Error() string { return e.text }
func (e fatalError) Unwrap() error { return e.cause }
