package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// admitted is what a publisher says once it is in, on a server without streams.
const admitted = "has no JetStream"

const alwaysFiring = "rules: [{alert: Up, scope: node, when: cpu_count > 0}]"

func newNkey(t *testing.T, kind nkeys.PrefixByte) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := nkeys.CreatePair(kind)
	must.Succeed(t, err)
	public, _ = pair.PublicKey()
	seed, _ = pair.Seed()
	return pair, public, seed
}

// operatorMode returns a server's configuration, and the credentials file of a user there.
func operatorMode(t *testing.T) (config, creds string) {
	operator, operatorID, _ := newNkey(t, nkeys.PrefixByteOperator)
	account, accountID, _ := newNkey(t, nkeys.PrefixByteAccount)
	_, userID, seed := newNkey(t, nkeys.PrefixByteUser)
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		must.Succeed(t, err)
		return token
	}
	content, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	must.Succeed(t, err)
	return fmt.Sprintf("operator: %q\nresolver: MEMORY\nresolver_preload {%s: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), accountID, sign(jwt.NewAccountClaims(accountID), operator)), lab.File(t, "creds", string(content))
}

func expectNoSecret(t *testing.T, p *lab.Process) {
	t.Helper()
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.Pid))
	if shown := string(cmdline) + p.Stdout() + p.Stderr(); strings.Contains(shown, "hunter2") {
		t.Errorf("the secret shows in:\n%s", shown)
	}
}

func TestEachKindOfCredentialAdmitsAndStaysHidden(t *testing.T) {
	lab.AnyKernel(t)
	cert, key := selfSigned(t)
	_, nkey, seed := newNkey(t, nkeys.PrefixByteUser)
	seedFile := lab.File(t, "seed", string(seed))
	operator, creds := operatorMode(t)
	tls := fmt.Sprintf("tls {cert_file: %q, key_file: %q", cert, key)
	for name, c := range map[string]struct{ config, flags, env string }{
		"token":     {"authorization {token: hunter2}", "--token hunter2", "NATS_TOKEN=hunter2"},
		"lone user": {"authorization {token: hunter2}", "--user=hunter2", "NATS_URL=nats://hunter2@ADDRESS"},
		"URL":       {"authorization {user: u, password: hunter2}", "--server u:hunter2@ADDRESS", "USAGEBUS_USER=u USAGEBUS_PASSWORD=hunter2"},
		"password":  {"authorization {user: u, password: hunter2}", "--user u --password=hunter2", "NATS_USER=u NATS_PASSWORD=hunter2"},
		"nkey":      {"authorization {users: [{nkey: " + nkey + "}]}", "--nkey " + seedFile, "NATS_NKEY=" + seedFile},
		"creds":     {operator, "--creds " + creds, "NATS_CREDS=" + creds},
		"TLS":       {tls + "}", "--tlsca " + cert, "NATS_CA=" + cert},
		"TLS first": {tls + ", handshake_first: true}", "--tlsfirst --tlsca " + cert, "USAGEBUS_TLSFIRST=true NATS_CA=" + cert},
		"mutual TLS": {
			fmt.Sprintf("%s, ca_file: %q, verify: true}", tls, cert),
			"--tlsca " + cert + " --tlscert " + cert + " --tlskey " + key, "NATS_CA=" + cert + " NATS_CERT=" + cert + " NATS_KEY=" + key,
		},
	} {
		t.Run(name, func(t *testing.T) {
			address := serveConfig(t, c.config)
			words := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, "ADDRESS", address)) }
			for _, try := range []struct{ flags, env, want string }{{c.flags, "", admitted}, {"", c.env, admitted}, {"", "", "refused the credentials|waiting for the broker"}} {
				cmd := exec.Command(lab.Program(t, "usagebus-publisher"), append(words(try.flags), quick, "--data-dir", t.TempDir())...)
				cmd.Env = words("NATS_URL=ADDRESS " + try.env)
				p := lab.StartCommand(t, cmd)
				p.WaitFor(try.want)
				expectNoSecret(t, p)
				p.Signal(syscall.SIGKILL)
			}
		})
	}
}

func TestMistakesShowNoSecret(t *testing.T) {
	lab.AnyKernel(t)
	for _, args := range []string{
		"--password -hunter2", "--pasword=hunter2", "--pasword hunter2", "nats://hunter2@127.0.0.1", "--token hunter2 --help", "--interval --token=hunter2",
		"--server nats://hunter2@127.0.0.1:x", "--server 127.0.0.1:1 --nkey hunter2", "--server 127.0.0.1:1 --password hunter2",
	} {
		p := newSite(t).start("usagebus-publisher", strings.Fields(args)...)
		if failed := p.Wait() != 0; failed == strings.Contains(args, "--help") {
			t.Errorf("%s: failed is %v", args, failed)
		}
		expectNoSecret(t, p)
	}
}

func TestEachRoleDoesItsJobAndNothingElse(t *testing.T) {
	lab.AnyKernel(t)
	d := deployment{site: newSite(t), servers: lab.FreeAddress(t)}
	d.cert, d.key = selfSigned(t)
	d.serve(t, "server.conf", d.servers)
	for _, user := range []string{"node1", "reader"} {
		if err := (bus.Streams{}).Ensure(t.Context(), d.connectAs(t, user)); !errors.Is(err, bus.ErrNotAllowed) {
			t.Errorf("%s making the streams: %v", user, err)
		}
	}
	shares, err := d.connectAs(t, "reader").SubscribeSync("usage.v1.share.>")
	must.Succeed(t, err)
	processor := d.startAs("processor", "usagebus-shares", quick)
	alerts := d.startAs("processor", "usagebus-alerts", "--rules", lab.File(t, "rules.yaml", alwaysFiring))
	node := d.startAs("node1", "usagebus-publisher", quick, "--node=node1")
	tail := d.startAs("reader", "usagebus", "tail", "--json")
	log := d.startAs("reader", "usagebus-log", "--window=1s")
	tail.WaitFor(`"node":"node1"`)
	lab.Eventually(t, "a record in the log", func() bool { return usagelog.HasRecords(filepath.Join(d.dataDir, usagelog.DefaultDir)) })
	_, err = shares.NextMsg(lab.Patience)
	must.Succeed(t, err)
	js, err := jetstream.New(d.connectAs(t, "reader"))
	must.Succeed(t, err)
	lab.Eventually(t, "an alert in its stream", func() bool {
		stream, err := js.Stream(t.Context(), schema.StreamAlerts)
		return err == nil && stream.CachedInfo().State.Msgs > 0
	})
	for _, p := range []*lab.Process{processor, alerts, node, tail, log} {
		if strings.Contains(p.Stderr(), "Violation") {
			t.Error(p.Stderr())
		}
	}

	const nobody = "usage.v1.node.node2.heartbeat $JS.API.STREAM.PURGE.USAGE $JS.API.STREAM.DELETE.USAGE $JS.API.STREAM.UPDATE.USAGE " +
		"$JS.API.STREAM.MSG.DELETE.USAGE $JS.API.STREAM.CREATE.OTHER $JS.API.CONSUMER.DELETE.USAGE.c _INBOX_node1.x "
	for user, forbidden := range map[string]struct{ publish, subscribe string }{
		"node1":     {"usage.v1.share.t usage.v1.alert.r $JS.API.CONSUMER.CREATE.USAGE.c", "usage.v1.> _INBOX_node2.> _INBOX.reader.>"},
		"reader":    {"usage.v1.share.t usage.v1.alert.r $JS.API.STREAM.CREATE.USAGE", "_INBOX.> _INBOX.processor.> _INBOX_node1.>"},
		"processor": {"usage.v1.node.node1.heartbeat", "_INBOX.reader.> _INBOX_node1.>"},
	} {
		conn := d.connectAs(t, user)
		expectRefusal := func(subject string, err error) {
			must.Succeed(t, errors.Join(err, conn.Flush()))
			if err := conn.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), `"`+subject+`"`) {
				t.Errorf("%s was not refused %s: %v", user, subject, err)
			}
		}
		for subject := range strings.FieldsSeq(nobody + forbidden.publish) {
			expectRefusal(subject, conn.Publish(subject, nil))
		}
		for subject := range strings.FieldsSeq(forbidden.subscribe) {
			_, err := conn.SubscribeSync(subject)
			expectRefusal(subject, err)
		}
	}
}

func TestAnAccountWithoutJetStreamWorksLive(t *testing.T) {
	lab.AnyKernel(t)
	address := serveConfig(t, fmt.Sprintf("jetstream {store_dir: %q}\naccounts {A {users: [{user: u, password: p}]}}", t.TempDir()))
	newSite(t).start("usagebus-publisher", "--server", "u:p@"+address).WaitFor(admitted)
}

func TestEmbeddedBrokerBeyondLoopback(t *testing.T) {
	lab.AnyKernel(t)
	lab.NeedPrivateHost(t) // where loopback is all that there is
	cert, key := selfSigned(t)
	for _, flags := range [][]string{{"--listen-unencrypted"}, {"--listen-tlscert", cert, "--listen-tlskey", key}} {
		s := newSite(t)
		s.start("usagebus", append([]string{"broker", "--listen=:0"}, flags...)...)
		heartbeats, err := connectWith(t, bus.Flags{Server: s.url()}).SubscribeSync("usage.v1.node.*.heartbeat")
		must.Succeed(t, err)
		s.start("usagebus-publisher", quick)
		_, err = heartbeats.NextMsg(lab.Patience)
		must.Succeed(t, err)
		if len(flags) > 1 {
			remote := s.start("usagebus", "env", "--remote").WaitFor(`=(tls://\S+@127.0.0.1:\d+)$`)[1]
			if !connectWith(t, bus.Flags{Server: remote, Credentials: bus.Credentials{TLSCA: cert}}).TLSRequired() {
				t.Error("TLS is optional")
			}
			_, local, _ := strings.Cut(s.url(), "@")
			if _, err := nats.Connect(local); err == nil {
				t.Error("admitted without the secret")
			}
		}
		must.Succeed(t, filepath.WalkDir(s.dataDir, func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Stat(path); err == nil && path != s.dataDir && info.Mode()&0o077 != 0 {
				t.Errorf("%s has mode %v", path, info.Mode())
			}
			return nil
		}))
	}
}
