package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
)

// startRedirected starts a program with a shell's redirection, in which $to is a path.
func (s site) startRedirected(redirection, to, program string, args ...string) *lab.Process {
	s.t.Helper()
	script := `to=$1; shift; exec "$@" ` + redirection
	return lab.Start(s.t, "/bin/sh", slices.Concat([]string{"-c", script, "sh", to, lab.Program(s.t, program)}, args, []string{"--data-dir", s.dataDir})...)
}

// transcript is what has been read from a terminal or a pipe.
type transcript struct{ lab.Buffer }

func transcribe(from io.Reader) *transcript {
	read := new(transcript)
	go func() { _, _ = io.Copy(read, from) }() // until the test closes it
	return read
}

func (r *transcript) await(t *testing.T, words string) {
	t.Helper()
	lab.Eventually(t, "the output to have "+words, func() bool { return strings.Contains(r.String(), words) })
}

// awaitWords waits for a body that has all the words.
func (r *recorder) awaitWords(t *testing.T, words ...string) {
	t.Helper()
	lab.Eventually(t, "a request with "+strings.Join(words, " and "), func() bool {
		return slices.ContainsFunc(r.await(t, "", 0), func(body []byte) bool {
			return !slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(body, []byte(word)) })
		})
	})
}

// fullPipe returns a named pipe that takes nothing more until it is read. It holds only empty lines.
func fullPipe(t *testing.T) *os.File {
	path := filepath.Join(t.TempDir(), "pipe")
	must.Succeed(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	must.Succeed(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	capacity, err := unix.FcntlInt(pipe.Fd(), unix.F_GETPIPE_SZ, 0)
	must.Succeed(t, err)
	_, err = pipe.Write(bytes.Repeat([]byte{'\n'}, capacity))
	must.Succeed(t, err)
	return pipe
}

func TestAfterCtrlSOnlyTheTerminalWaits(t *testing.T) {
	lab.AnyKernel(t)
	const ctrlS, ctrlQ = "\x13", "\x11"
	keyboard, terminal, err := pty.Open()
	must.Succeed(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	press := func(key string) {
		_, err := keyboard.WriteString(key)
		must.Succeed(t, err)
	}
	s, hook, health, screen := newSite(t), startRecorder(t, nil), lab.FreeAddress(t), transcribe(keyboard)
	start := func() *lab.Process {
		return s.startRedirected(`>"$to" 2>&1`, terminal.Name(), "usagebus", "up", quick, "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--health", health, "--webhook", hook.URL)
	}
	group, id := startContainer(t, "", lab.Limits{MemoryBytes: 32 << 20}, lab.Work{})
	up := start()
	screen.await(t, id)

	press(ctrlS)
	shares := sharesFile{t: t, path: filepath.Join(s.dataDir, "shares.log")}
	for range 3 {
		shares.awaitTick(id)
	}
	group.Start(lab.Work{OOM: true})
	hook.awaitWords(t, "OOMKill", id)
	lab.AwaitHealth(t, health, http.StatusOK, "ok")
	if strings.Contains(screen.String(), "OOMKill") {
		t.Error("the terminal was not stopped")
	}
	press(ctrlQ)
	screen.await(t, "OOMKill")

	press(ctrlS)
	shares.awaitTick(id)
	up.Stop(syscall.SIGTERM)
	// It starts in a terminal that stands still, too.
	up = start()
	shares.awaitTick(id)
	up.Stop(syscall.SIGTERM)
}

func TestNoDaemonWaitsForItsStandardError(t *testing.T) {
	lab.AnyKernel(t)
	s, pipe := newSite(t), fullPipe(t)
	start := func(program string, args ...string) *lab.Process {
		return s.startRedirected(`2>"$to"`, pipe.Name(), program, args...)
	}
	// Each logs that it waits for the broker, or that it is ready.
	daemons := []*lab.Process{start("usagebus-publisher", quick), start("usagebus-shares", quick, "--format=jsonl"), start("usagebus", "broker", "--listen=127.0.0.1:0")}
	daemons[1].WaitFor(memoryShare)
	for _, daemon := range daemons {
		daemon.Stop(syscall.SIGTERM)
	}
}

func TestAPipeThatStandsStillLosesNoLineAndHoldsUpNothing(t *testing.T) {
	lab.AnyKernel(t)
	s, hook := newSite(t), startRecorder(t, nil)
	sharesPipe, alertsPipe, health := fullPipe(t), fullPipe(t), lab.FreeAddress(t)
	rules := lab.File(t, "rules.yaml", silenceRules)
	start := func() (shares, alerts *lab.Process) {
		return s.startRedirected(`>"$to"`, sharesPipe.Name(), "usagebus-shares", quick, "--format=csv", "--health", health),
			s.startRedirected(`>"$to"`, alertsPipe.Name(), "usagebus-alerts", "--rules", rules, "--webhook", hook.URL)
	}
	s.startBroker()
	s.start("usagebus-publisher", quick, "--node=first")
	tail := s.start("usagebus", "tail", "--type=share")
	shares, alerts := start()
	tail.WaitFor(`(?s)( share .*){8}`)
	hook.awaitWords(t, "Here", "first")
	s.start("usagebus-publisher", quick, "--node=second")
	hook.awaitWords(t, "Here", "second")
	lab.AwaitHealth(t, health, http.StatusServiceUnavailable, "standard output has taken no line")
	shares.Stop(syscall.SIGTERM)
	alerts.Stop(syscall.SIGTERM)

	sharesText, alertsText := transcribe(sharesPipe), transcribe(alertsPipe)
	start()
	alertsText.await(t, `"node":"second"`)
	if lines := strings.Fields(alertsText.String()); len(lines) != 2 {
		t.Errorf("want a line for each node, got %q", lines)
	}
	sharesText.await(t, time.Now().UTC().Add(time.Second).Format("15:04:05."))
	text := sharesText.String()
	rows, next := strings.Fields(text[:strings.LastIndexByte(text, '\n')]), 0
	for i, row := range rows {
		first, _, _ := strings.Cut(row, ",")
		switch tick, err := strconv.Atoi(first); {
		case (i == 0) != (err != nil), err == nil && tick != next && tick != next-1:
			t.Fatalf("row %d is %q, and the next tick is %d", i, row, next)
		case err == nil:
			next = tick + 1
		}
	}
}
