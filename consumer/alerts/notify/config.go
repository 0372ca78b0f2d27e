package notify

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/health"
	"github.com/usagebus/usagebus/schema"
)

// Config names the outputs beyond NATS.
type Config struct {
	Alertmanager []string `placeholder:"URL" help:"Send alerts to this Alertmanager, such as http://127.0.0.1:9093. Give every instance of a cluster."`
	Webhook      []string `sep:"none" placeholder:"URL" help:"Post each alert here as Alertmanager would. May be repeated."`
}

// Validate refuses a URL that could not work, without quoting it.
func (c Config) Validate() error {
	_, err := c.endpoints()
	return err
}

// endpoint is one URL of the configuration.
type endpoint struct {
	name, file string
	url        *url.URL
	target     func(*url.URL) target
}

func (c Config) endpoints() (all []endpoint, err error) {
	for _, kind := range []struct {
		flag   string
		urls   []string
		target func(*url.URL) target
	}{{"alertmanager", c.Alertmanager, newAlertmanager}, {"webhook", c.Webhook, newWebhook}} {
		// A variable holds several with spaces between.
		for i, text := range strings.Fields(strings.Join(kind.urls, " ")) {
			u, err := url.Parse(text)
			if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Fragment != "" {
				return nil, fmt.Errorf("--%s number %d is not of the form http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]; punctuation in a secret is written %%XX", kind.flag, i+1)
			}
			// A new password keeps the queue.
			e := endpoint{fmt.Sprintf("%s-%d", kind.flag, i+1), kind.flag + "-" + schema.ShortHash(u.Redacted()), u, kind.target}
			if slices.ContainsFunc(all, func(other endpoint) bool { return other.file == e.file }) {
				return nil, fmt.Errorf("--%s number %d repeats an earlier one", kind.flag, i+1)
			}
			all = append(all, e)
		}
	}
	return all, nil
}

// Open starts the outputs, which run until [Notifier.Finish]. A replay has none.
func (c Config) Open(env *consumer.Env, streams bus.Streams) (*Notifier, error) {
	n := &Notifier{env: env, firing: map[string]*schema.Alert{}}
	endpoints, err := c.endpoints()
	if err != nil {
		return nil, err
	}
	if env.Replay {
		if len(endpoints) > 0 {
			slog.Info("a replay notifies nobody: --alertmanager and --webhook are left out")
		}
		return n, nil
	}
	add := func(name, file string, to target, log *slog.Logger) error {
		s := &sender{target: to, path: filepath.Join(env.Dir, file+".msgpack"), log: log.With("output", name)}
		s.register(env.Monitor, name)
		return n.add(s)
	}
	stream, err := newStream(env.Conn, streams)
	if err == nil {
		err = add("nats", "nats", stream, slog.Default())
	}
	for _, e := range endpoints {
		if err == nil {
			err = add(e.name, e.file, e.target(e.url), slog.With("host", e.url.Host))
		}
	}
	if err != nil {
		_ = n.Finish(consumer.Clock{})
		return nil, err
	}
	return n, nil
}

// Show adds an output for a terminal: it gets what is firing at each start, and then the news.
func (n *Notifier) Show(show func(*schema.Alert) error) error {
	send := func(_ context.Context, batch []notice) error { return show(batch[0].Alert) }
	return n.add(&sender{target: target{send: send, maxBatch: 1}, log: slog.With("output", "terminal")})
}

func (n *Notifier) add(s *sender) error {
	if err := s.load(); err != nil {
		return err
	}
	// After a short stop the ledger is still about true, so it waits for the present only briefly.
	fresh := time.Since(s.ledger.Saved) < lease-catchUpPatience
	if s.start(); fresh {
		time.AfterFunc(catchUpPatience, s.release)
	}
	n.senders = append(n.senders, s)
	return nil
}

func (s *sender) register(monitor *health.Monitor, name string) {
	output := health.Label{Name: "output", Value: name}
	monitor.Counter("notify_sent_total", "Changes of alerts that the output took.", func() float64 { return float64(s.sent.Load()) }, output)
	monitor.Counter("notify_dropped_total", "Changes that the output refused, or that were over and had waited too long.", func() float64 { return float64(s.dropped.Load()) }, output)
	monitor.Counter("notify_failures_total", "Attempts that failed, and were made again.", func() float64 { return float64(s.failures.Load()) }, output)
	monitor.Gauge("notify_queued", "Changes that wait for the output.", func() float64 { return float64(s.queued()) }, output)
}
