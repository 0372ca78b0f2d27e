package health_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/platform/health"
	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// awaitPage waits for a page whose status and body match a pattern.
func awaitPage(t *testing.T, page, pattern string) {
	t.Helper()
	lab.Eventually(t, page+" to match "+pattern, func() bool {
		response, err := http.Get("http://" + page)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return regexp.MustCompile("(?s)" + pattern).MatchString(fmt.Sprint(response.StatusCode, " ", string(body)))
	})
}

// startUnit starts a program as systemd would, and waits for it to say that it is ready and alive.
func startUnit(t *testing.T, program string, args ...string) (unit *lab.Process, address string) {
	t.Helper()
	path, address := filepath.Join(t.TempDir(), "n"), lab.FreeAddress(t)
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	cmd := exec.Command(lab.Program(t, program), append(args, "--health", address)...)
	cmd.Env = []string{"NOTIFY_SOCKET=" + path, "WATCHDOG_USEC=600000"}
	unit = lab.StartCommand(t, cmd)
	_ = socket.SetDeadline(time.Now().Add(lab.Patience))
	buffer := make([]byte, 100)
	for _, want := range []string{"READY=1", "WATCHDOG=1"} {
		for n := 0; string(buffer[:n]) != want; {
			if n, _, err = socket.ReadFrom(buffer); err != nil {
				t.Fatal(want, err)
			}
		}
	}
	return unit, address
}

func TestPublisherAndBrokerSayHowTheyAre(t *testing.T) {
	dataDir := "--data-dir=" + t.TempDir()
	_, publisher := startUnit(t, "usagebus-publisher", dataDir, "--interval=250ms")
	awaitPage(t, publisher+"/healthz", "^503 .*not connected")
	broker, address := startUnit(t, "usagebus", "broker", dataDir, "--listen=127.0.0.1:0")
	awaitPage(t, publisher+"/healthz", "^200 ok")
	awaitPage(t, publisher+"/metrics", `\nusagebus_outbox_ticks_confirmed_total [1-9]`)
	awaitPage(t, address+"/healthz", "^200 ok")
	awaitPage(t, address+"/metrics", `\nusagebus_broker_clients 1\n.*\nusagebus_broker_stored_bytes [1-9]`)
	broker.Stop(syscall.SIGTERM)
	awaitPage(t, publisher+"/healthz", "^503 ")
}

func TestALoopThatStandsStillIsUnhealthy(t *testing.T) {
	address := lab.FreeAddress(t)
	monitor, err := health.Flags{Health: address}.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	monitor.Pulse("sampling", time.Millisecond)
	awaitPage(t, address+"/healthz", "^503 sampling has stood still")
}
