package chaos

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/lab"
)

// daemon is a program that is started again, with the same arguments, after each kill.
type daemon struct {
	t       testing.TB
	name    string
	command []string
	// links are its ways to the brokers, or a broker's routes to and from the others.
	links []*proxy
	// beforeKill, if set, gets a last look at it.
	beforeKill func()

	busy    sync.Mutex // held through a fault
	process atomic.Pointer[lab.Process]
}

func (d *daemon) start() { d.process.Store(lab.Start(d.t, d.command[0], d.command[1:]...)) }

func (d *daemon) signal(signal syscall.Signal) { d.process.Load().Signal(signal) }

func (d *daemon) stop() { d.process.Load().Stop(syscall.SIGTERM) }

func (d *daemon) kill() {
	p := d.process.Load()
	if p.Exited() {
		d.t.Errorf("%s ended by itself: %s", d.name, p.Stderr())
	} else if d.beforeKill != nil {
		d.beforeKill()
	}
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

var scraper = http.Client{Timeout: time.Second, Transport: &http.Transport{}}

// metric returns usagebus_<name> from a health address, or -1 if there is no answer.
func metric(address, name string) float64 {
	response, err := scraper.Get(fmt.Sprintf("http://%s/metrics", address)) //nolint:noctx // the client has a timeout
	if err != nil {
		return -1
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	match := regexp.MustCompile(`\nusagebus_` + name + ` (\S+)\n`).FindSubmatch(text)
	if match == nil {
		return -1
	}
	return must(strconv.ParseFloat(string(match[1]), 64))
}

// await is [lab.Eventually] for a question that costs a request.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	lab.Eventually(t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(interval / 2)
		return false
	})
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
