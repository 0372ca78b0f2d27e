package chaos

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/internal/lab"
	"github.com/usagebus/usagebus/schema"
)

// serveArgument makes the test binary a NATS server, of the embedded broker's version, that can be killed.
const serveArgument = "serve-nats"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == serveArgument {
		s := must(server.NewServer(must(server.ProcessConfigFile(os.Args[2]))))
		s.ConfigureLogger()
		s.Start()
		s.WaitForShutdown()
		return
	}
	lab.Main(m)
}

// site is the brokers of a run.
type site struct {
	t         testing.TB
	brokers   []*daemon
	addresses []string
	secret    *url.Userinfo
	// gaps are where read found the whole stream silent.
	gaps spans
}

func (s *site) addBroker(address, ready string, command ...string) {
	broker := &daemon{t: s.t, name: fmt.Sprint("broker", len(s.brokers)), command: command}
	broker.start()
	broker.process.Load().WaitFor(ready)
	s.brokers, s.addresses = append(s.brokers, broker), append(s.addresses, address)
}

func embeddedServer(t testing.TB) *site {
	s, address, dir, program := &site{t: t}, lastingAddress(t), t.TempDir(), lab.Program(t, "usagebus")
	s.addBroker(address, "the broker is ready", program, "broker", "--listen", address, "--data-dir", dir)
	s.secret = must(url.Parse(lab.Start(t, program, "env", "--data-dir", dir).WaitFor(`NATS_URL=(\S+)\n`)[1])).User
	return s
}

func debianServer(t testing.TB) *site {
	s, address := &site{t: t}, lastingAddress(t)
	host, port, _ := strings.Cut(address, ":")
	s.addBroker(address, "Server is ready", lab.Need(t, "nats-server"), "-a", host, "-p", port, "-js", "-sd", t.TempDir())
	return s
}

func cluster(t testing.TB) *site {
	s := &site{t: t}
	routes := []string{lastingAddress(t), lastingAddress(t), lastingAddress(t)}
	links, urls := make([][]*proxy, len(routes)), make([][]string, len(routes))
	for from := range routes {
		for to, route := range routes {
			if from != to {
				link := newProxy(t, route)
				links[from], links[to] = append(links[from], link), append(links[to], link)
				urls[from] = append(urls[from], fmt.Sprintf(`"nats://%s"`, link.listener.Addr()))
			}
		}
	}
	// Servers advertise this to each other, and nothing to clients, so no one learns a way round the proxies.
	deadEnd := lastingAddress(t)
	for i, route := range routes {
		address, dir := lastingAddress(t), t.TempDir()
		lab.Write(t, dir, lab.Files{"nats.conf": fmt.Sprintf(`server_name: s%d
listen: %q
jetstream {store_dir: %q, max_file_store: 1TB}
cluster {name: chaos, listen: %q, advertise: %q, no_advertise: true, routes: [%s]}
`, i, address, dir, route, deadEnd, strings.Join(urls[i], ", "))})
		s.addBroker(address, "Server is ready", must(os.Executable()), serveArgument, filepath.Join(dir, "nats.conf"))
		s.brokers[i].links = links[i]
	}
	return s
}

func (s *site) urls(addresses []string) string {
	var urls []string
	for _, address := range addresses {
		urls = append(urls, (&url.URL{Scheme: "nats", User: s.secret, Host: address}).String())
	}
	return strings.Join(urls, ",")
}

// client returns one of our programs, not yet started, with a proxy to each broker.
func (s *site) client(name, program string, args ...string) *daemon {
	d := &daemon{t: s.t, name: name}
	var addresses []string
	for _, address := range s.addresses {
		link := newProxy(s.t, address)
		d.links, addresses = append(d.links, link), append(addresses, link.listener.Addr().String())
	}
	d.command = append([]string{lab.Program(s.t, program), "--server", s.urls(addresses), "--data-dir", s.t.TempDir()}, args...)
	return d
}

// stream waits for the stream of samples, with a current replica on each broker.
func (s *site) stream() (stream jetstream.Stream) {
	conn := must(nats.Connect(s.urls(s.addresses), nats.RetryOnFailedConnect(true), nats.ReconnectWait(50*time.Millisecond)))
	s.t.Cleanup(conn.Close)
	js := must(jetstream.New(conn))
	await(s.t, "the stream and its replicas", func() bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		var err error
		if stream, err = js.Stream(ctx, schema.StreamUsage); err != nil {
			return false
		}
		current := 1
		if info := stream.CachedInfo().Cluster; info != nil {
			for _, replica := range info.Replicas {
				if replica.Current {
					current++
				}
			}
		}
		return current == len(s.brokers)
	})
	return stream
}

func (s *site) awaitSubscribers(count int) {
	stream := s.stream()
	await(s.t, "the consumers to subscribe", func() bool {
		info, err := stream.Info(s.t.Context())
		return err == nil && info.State.Consumers >= count
	})
}

var addressesGiven atomic.Uint32

// lastingAddress returns a free port on a loopback address of its own, so
// that no other listener takes it while its program is down.
func lastingAddress(t testing.TB) string {
	_, port, _ := strings.Cut(lab.FreeAddress(t), ":")
	return fmt.Sprintf("127.0.1.%d:%s", 1+addressesGiven.Add(1)%250, port)
}
