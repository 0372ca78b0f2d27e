package lab

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var scraper = http.Client{Timeout: time.Second, Transport: &http.Transport{}}

// scrape returns the metrics at a program's --health address, or nil if there is no answer.
func scrape(address string) []byte {
	response, err := scraper.Get(fmt.Sprintf("http://%s/metrics", address)) //nolint:noctx // The client has a timeout.
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return text
}

// Answers reports whether a program serves its --health address.
func Answers(address string) bool { return scrape(address) != nil }

// Metric returns usagebus_<name> from a program's --health address, or -1 if there is no answer.
func Metric(address, name string) float64 {
	match := regexp.MustCompile(`\nusagebus_` + name + ` (\S+)\n`).FindSubmatch(scrape(address))
	if match == nil {
		return -1
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	if err != nil {
		return -1
	}
	return value
}

// Poll is [Eventually] for a question that costs a request.
func Poll(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(100 * time.Millisecond)
		return false
	})
}

// AwaitTicks returns once the publisher at a --health address has taken so many ticks that began after the call.
func AwaitTicks(t testing.TB, address string, count int) {
	t.Helper()
	ticks := func() int { return int(Metric(address, "publisher_ticks_total")) }
	var from int
	Poll(t, "the publisher to answer", func() bool {
		from = ticks()
		return from >= 0
	})
	Poll(t, "the publisher to tick", func() bool { return ticks() > from+count })
}

var addressesGiven atomic.Uint32

// LastingAddress returns a free port on a loopback address of its own, so
// that no other listener takes it while its program is down.
func LastingAddress(t testing.TB) string {
	t.Helper()
	_, port, _ := strings.Cut(FreeAddress(t), ":")
	return fmt.Sprintf("127.0.1.%d:%s", 1+addressesGiven.Add(1)%250, port)
}
