package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestBrokerHoldsItsPortUntilASignal(t *testing.T) {
	dir := t.TempDir()
	first := usagebus(t, "broker", "--data-dir", dir, "--listen", "127.0.0.1:0")
	address := first.WaitFor(`ready.* address=(\S+)`)[1]

	second := usagebus(t, "broker", "--data-dir", t.TempDir(), "--listen", address)
	if second.Wait() != 1 || !strings.Contains(second.Stderr(), address+" is already in use") {
		t.Errorf("a second broker on the port: %s", second.Stderr())
	}
	first.Stop(syscall.SIGTERM)

	again := usagebus(t, "broker", "--data-dir", dir, "--listen", address)
	again.WaitFor("ready")
	again.Stop(os.Interrupt)
}
