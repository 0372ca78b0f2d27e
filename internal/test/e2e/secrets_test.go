package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
)

func TestDeletedSecretsAreRefusedThoughTheShellStillHasThem(t *testing.T) {
	lab.AnyKernel(t)
	s, page := newSite(t), lab.FreeAddress(t)
	args := []string{"up", "--data-dir", s.dataDir, "--listen", lab.FreeAddress(t), "--http", page}
	up := lab.Start(t, lab.Program(t, "usagebus"), args...)
	oldToken, oldURL := up.WaitFor(`#token=(\w+)\n`)[1], s.url()
	oldRole := s.start("usagebus", "env", "--role=reader").WaitFor(`=(nats://\S+)\n`)[1]
	exports := lab.Output(t, lab.Program(t, "usagebus"), "env", "--data-dir", s.dataDir)
	up.Stop(syscall.SIGTERM)
	must.Succeed(t, os.Remove(filepath.Join(s.dataDir, "web/secret")))
	must.Succeed(t, os.Remove(filepath.Join(s.dataDir, "broker/secret")))

	for range 2 {
		up = lab.Start(t, "sh", append([]string{"-c", exports + "\nexec \"$@\"", "sh", lab.Program(t, "usagebus")}, args...)...)
		newToken := up.WaitFor(`#token=(\w+)\n`)[1]
		for token, want := range map[string]int{oldToken: http.StatusUnauthorized, newToken: http.StatusOK} {
			request, err := http.NewRequest(http.MethodGet, "http://"+page+"/api/nodes", nil)
			must.Succeed(t, err)
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(request)
			must.Succeed(t, err)
			must.Succeed(t, response.Body.Close())
			if response.StatusCode != want || newToken == oldToken {
				t.Errorf("the page answers %d, want %d", response.StatusCode, want)
			}
		}
		connectWith(t, bus.Flags{Server: s.url()})
		for _, url := range []string{oldURL, oldRole} {
			if _, err := nats.Connect(url); err == nil || !strings.Contains(err.Error(), "Authorization") {
				t.Errorf("an old credential of the broker: %v", err)
			}
		}
		up.Stop(syscall.SIGTERM)
	}
}

func TestEmbeddedRolesRunAFleet(t *testing.T) {
	lab.AnyKernel(t)
	hub, remote := newSite(t), newSite(t)
	cert, key := selfSigned(t)
	broker := hub.start("usagebus", "broker", "--listen=127.0.0.1:0", "--listen-tlscert", cert, "--listen-tlskey", key)
	hub.url()
	as := func(role, program string, args ...string) *lab.Process {
		env := hub.start("usagebus", append([]string{"env", "--remote", "--role"}, strings.Fields(role)...)...)
		if env.Wait() != 0 || strings.Count(env.Stdout(), "\n") != 1 {
			t.Fatal("want one credential, got", env.Stdout(), env.Stderr())
		}
		return remote.start(program, append(args, "--tlsca", cert, "--server", env.WaitFor(`=(tls://\S+)\n`)[1])...)
	}
	nodeHealth := []string{lab.FreeAddress(t), lab.FreeAddress(t)}
	programs := []*lab.Process{
		broker,
		as("node", "usagebus-publisher", quick, "--node=a.example", "--instance=other", "--health", nodeHealth[0]),
		as("node --node=b.example", "usagebus-publisher", quick, "--node=b.example", "--health", nodeHealth[1]),
		as("processor", "usagebus-shares", quick),
		as("processor", "usagebus-alerts", "--rules", lab.File(t, "rules.yaml", alwaysFiring)),
		as("reader", "usagebus-log", "--window=1s"),
	}
	tail := as("reader", "usagebus", "tail", "--json")
	for _, want := range []string{`"node":"a.example"`, `"node":"b.example"`, `"type":"share"`} {
		tail.WaitFor(want)
	}
	lab.Eventually(t, "a record in the log", func() bool { return usagelog.HasRecords(filepath.Join(remote.dataDir, usagelog.DefaultDir)) })
	for _, address := range nodeHealth {
		lab.AwaitHealth(t, address, http.StatusOK, "ok")
	}
	for _, p := range programs {
		if strings.Contains(p.Stderr(), "Violation") {
			t.Error(p.Stderr())
		}
	}
}

func renew(t *testing.T, files map[string]string) {
	t.Helper()
	for path, from := range files {
		content, err := os.ReadFile(from)
		must.Succeed(t, err)
		must.Succeed(t, os.WriteFile(path, content, 0o600))
	}
}

func TestServersTakeUpARenewedCertificate(t *testing.T) {
	lab.AnyKernel(t)
	cert, key := selfSigned(t)
	oldCert := lab.File(t, "cert.pem", "")
	renew(t, map[string]string{oldCert: cert})
	s, page := newSite(t), lab.FreeAddress(t)
	s.start("usagebus", "up", "--listen=127.0.0.1:0", "--listen-tlscert", cert, "--listen-tlskey", key,
		"--http", page, "--http-tlscert", cert, "--http-tlskey", key).WaitFor("The page is at")
	remote := s.start("usagebus", "env", "--remote").WaitFor(`=(tls://\S+)\n`)[1]
	expectServed := func(authority string) {
		t.Helper()
		conn, err := nats.Connect(remote, nats.RootCAs(authority), nats.Timeout(lab.Patience))
		must.Succeed(t, err)
		conn.Close()
		content, err := os.ReadFile(authority)
		must.Succeed(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(content)
		browser, err := tls.Dial("tcp", page, &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12})
		must.Succeed(t, err)
		must.Succeed(t, browser.Close())
	}
	expectServed(oldCert)
	newCert, newKey := selfSigned(t)
	renew(t, map[string]string{cert: newCert})
	expectServed(oldCert) // the key has yet to follow
	renew(t, map[string]string{key: newKey})
	expectServed(newCert)
}

func TestClientsTakeUpARenewedCertificateAndAuthority(t *testing.T) {
	lab.AnyKernel(t)
	address, health := lab.FreeAddress(t), lab.FreeAddress(t)
	const config = "listen: %q\ntls {cert_file: %[2]q, key_file: %[3]q, ca_file: %[2]q, verify: true}"
	cert, key := selfSigned(t)
	server := startServer(t, fmt.Sprintf(config, address, cert, key))
	publisher := newSite(t).start("usagebus-publisher", quick, "--server", address, "--tlsca", cert, "--tlscert", cert, "--tlskey", key, "--health", health)
	lab.AwaitHealth(t, health, http.StatusOK, "ok")
	server.Shutdown()
	newCert, newKey := selfSigned(t)
	startServer(t, fmt.Sprintf(config, address, newCert, newKey))
	publisher.WaitFor("x509: certificate signed by unknown authority")
	renew(t, map[string]string{cert: newCert, key: newKey})
	lab.AwaitHealth(t, health, http.StatusOK, "ok")
}
