// Package broker is the embedded NATS server.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/internal/listen"
	"github.com/usagebus/usagebus/internal/secret"
)

// maxStore leaves the bound on disk to the streams' own limits. The server's
// default is a part of the free space, and refuses our streams on a small disk.
const maxStore = 1 << 50

// Broker is a running server with JetStream, which admits no one without its secret.
type Broker struct {
	url, remote  url.URL
	local        net.Listener // only with TLS
	server       *server.Server
	instance     *cli.Instance
	announcement io.Closer
}

// Start returns when the broker has its streams, and the programs of the data
// folder can find it. It runs until Stop, whatever becomes of ctx.
func Start(ctx context.Context, config Config, dataDir cli.DataDir, streams bus.Streams) (*Broker, error) {
	address, secure, err := config.resolve()
	if err != nil {
		return nil, err
	}
	b := new(Broker)
	if b.instance, err = dataDir.Lock(bus.BrokerInstance); err != nil {
		return nil, err
	}
	if err = b.serve(address, secure); err == nil {
		err = b.makeStreams(ctx, streams)
	}
	if err == nil {
		b.announcement, err = bus.Announce(dataDir, &b.url, &b.remote)
	}
	if err != nil {
		b.Stop()
		return nil, err
	}
	return b, nil
}

// Address returns the host and port that the broker listens on.
func (b *Broker) Address() string { return b.server.Addr().String() }

// Check fails if the broker can no longer store messages, as after its disk has filled.
func (b *Broker) Check() error {
	if !b.server.JetStreamEnabled() {
		return errors.New("the broker has stopped storing messages")
	}
	return nil
}

// Clients returns the number of connections.
func (b *Broker) Clients() int { return b.server.NumClients() }

// StoredBytes returns the size of the streams.
func (b *Broker) StoredBytes() uint64 { return b.server.GlobalAccount().JetStreamUsage().Store }

// URL returns this machine's address for the broker, with the secret in it.
func (b *Broker) URL() string { return b.url.String() }

// Stop closes the clients' connections and the streams' files.
func (b *Broker) Stop() {
	if b.announcement != nil {
		_ = b.announcement.Close()
	}
	if b.local != nil {
		_ = b.local.Close()
	}
	if b.server != nil {
		b.server.Shutdown()
		b.server.WaitForShutdown()
	}
	_ = b.instance.Close()
}

func (b *Broker) serve(address *net.TCPAddr, secure *tls.Config) error {
	token, err := secret.Ensure(b.instance.Dir)
	if err != nil {
		return err
	}
	options := &server.Options{
		Host:              address.IP.String(),
		Port:              address.Port,
		Authorization:     token,
		JetStream:         true,
		JetStreamMaxStore: maxStore,
		StoreDir:          b.instance.Dir,
		TLSConfig:         secure,
		NoSigs:            true,
	}
	if address.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	if b.server, err = server.NewServer(options); err != nil {
		return fmt.Errorf("cannot start the broker: %w", err)
	}
	log := &serverLog{fatal: make(chan error, 1)}
	b.server.SetLogger(log, false, false)
	b.server.Start()
	for ready := false; !ready; {
		select {
		case err := <-log.fatal:
			if errors.Is(err, syscall.EADDRINUSE) {
				return fmt.Errorf("%s is already in use: choose another address with --listen, or use the NATS server there with --server", address)
			}
			return fmt.Errorf("cannot start the broker: %w", err)
		default:
			ready = b.server.ReadyForConnections(50 * time.Millisecond)
		}
	}
	log.started.Store(true)
	port := strconv.Itoa(b.server.Addr().(*net.TCPAddr).Port)
	b.url = url.URL{Scheme: "nats", User: url.User(token), Host: b.Address()}
	b.remote = url.URL{Scheme: "nats", User: b.url.User, Host: net.JoinHostPort(listen.PublicHost(address.IP, secure), port)}
	if secure != nil {
		if b.local, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
		go serveLocally(b.local, b.server)
		b.url.Host, b.remote.Scheme = b.local.Addr().String(), "tls"
	} else if address.IP.IsUnspecified() {
		b.url.Host = net.JoinHostPort("127.0.0.1", port)
	}
	return nil
}

func (b *Broker) makeStreams(ctx context.Context, streams bus.Streams) error {
	conn, err := nats.Connect(b.URL())
	if err != nil {
		return fmt.Errorf("cannot reach the broker that was just started: %w", err)
	}
	defer conn.Close()
	// An unfit stream is in the log, and can be mended only while the broker runs.
	if err := streams.Ensure(ctx, conn); !errors.Is(err, bus.ErrUnfit) {
		return err
	}
	return nil
}
