package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// valve is a writer that waits until it is opened.
type valve struct {
	open chan struct{}
	err  error
	text strings.Builder
}

func (v *valve) Write(text []byte) (int, error) {
	<-v.open
	if v.err != nil {
		return 0, v.err
	}
	return v.text.Write(text)
}

func logTo(t *testing.T, o *Outlet) {
	before := slog.Default()
	t.Cleanup(func() { slog.SetDefault(before) })
	slog.SetDefault(slog.New(slog.NewTextHandler(o, nil)))
}

func TestAnOutletThatStandsStillHoldsUpNobodyAndCountsItsDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &valve{open: make(chan struct{})}
		o := NewOutlet("test", out)
		logTo(t, o)
		const lineBytes, kept = 1024, outletBytes / 1024
		var want strings.Builder
		for i := range kept + 77 {
			line := fmt.Sprintf("%*d\n", lineBytes-1, i)
			fmt.Fprint(o, line)
			if i < kept {
				want.WriteString(line)
			}
		}
		waiting, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if unwritten := o.flush(waiting); unwritten != kept+77 {
			t.Errorf("%d lines are unwritten, want %d", unwritten, kept+77)
		}

		close(out.open)
		if unwritten := o.flush(t.Context()); unwritten != 0 {
			t.Errorf("%d lines are unwritten", unwritten)
		}
		note, inOrder := strings.CutPrefix(out.text.String(), want.String())
		if !inOrder || !strings.HasSuffix(note, "output=test lines=77\n") || strings.Count(note, "\n") != 1 {
			t.Errorf("after the lines that were kept came %.300q", note)
		}
	})
}

func TestAnOutletOutlastsAFullDiskAndReportsOtherErrors(t *testing.T) {
	for cause, want := range map[error]error{syscall.ENOSPC: nil, syscall.EIO: syscall.EIO} {
		out := &valve{open: make(chan struct{}), err: cause}
		close(out.open)
		o := NewOutlet("test", out)
		logTo(t, o)
		fmt.Fprintln(o, "lost")
		o.flush(t.Context())
		out.err = nil
		if _, err := fmt.Fprintln(o, "written"); !errors.Is(err, want) {
			t.Errorf("after %v: got %v", cause, err)
		}
		o.flush(t.Context())
		if text := out.text.String(); !strings.HasPrefix(text, "written\n") || !strings.HasSuffix(text, "lines=1\n") {
			t.Errorf("after %v: wrote %q", cause, text)
		}
	}
}
