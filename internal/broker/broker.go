// Package broker is the embedded NATS server.
package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
)

// maxStore leaves the bound on disk to the streams' own limits. The server's
// default is a part of the free space, and refuses our streams on a small disk.
const maxStore = 1 << 50

// Config is the embedded broker's flags.
type Config struct {
	Listen string `default:"127.0.0.1:4222" placeholder:"HOST:PORT" help:"Loopback address of the embedded broker; port 0 takes a free one (${default})."`
}

// Broker is a running server with JetStream, which admits no one without its secret.
type Broker struct {
	url          url.URL
	server       *server.Server
	instance     *cli.Instance
	announcement io.Closer
}

// Start returns when the broker has its streams, and the programs of the data
// folder can find it. It runs until Stop, whatever becomes of ctx.
func Start(ctx context.Context, config Config, dataDir cli.DataDir) (*Broker, error) {
	address, err := config.address()
	if err != nil {
		return nil, err
	}
	b := new(Broker)
	if b.instance, err = dataDir.Lock(bus.BrokerInstance); err != nil {
		return nil, err
	}
	if err = b.serve(address); err == nil {
		err = b.makeStreams(ctx)
	}
	if err == nil {
		b.announcement, err = bus.Announce(dataDir, &b.url)
	}
	if err != nil {
		b.Stop()
		return nil, err
	}
	return b, nil
}

// Address returns the host and port that the broker listens on.
func (b *Broker) Address() string { return b.url.Host }

// URL returns the address with the secret in it.
func (b *Broker) URL() string { return b.url.String() }

// Stop closes the clients' connections and the streams' files.
func (b *Broker) Stop() {
	if b.announcement != nil {
		_ = b.announcement.Close()
	}
	if b.server != nil {
		b.server.Shutdown()
		b.server.WaitForShutdown()
	}
	_ = b.instance.Close()
}

func (c Config) address() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen takes HOST:PORT, such as 127.0.0.1:4222: %w", err)
	}
	if !address.IP.IsLoopback() {
		return nil, fmt.Errorf("--listen %q is not a loopback address, and the embedded broker has no TLS: "+
			"use 127.0.0.1:PORT, or run nats-server for several machines and give --server", c.Listen)
	}
	return address, nil
}

func (b *Broker) serve(address *net.TCPAddr) error {
	secret, err := loadSecret(b.instance.Dir)
	if err != nil {
		return err
	}
	options := &server.Options{
		Host:              address.IP.String(),
		Port:              address.Port,
		Authorization:     secret,
		JetStream:         true,
		JetStreamMaxStore: maxStore,
		StoreDir:          b.instance.Dir,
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
	b.url = url.URL{Scheme: "nats", User: url.User(secret), Host: b.server.Addr().String()}
	return nil
}

func (b *Broker) makeStreams(ctx context.Context) error {
	conn, err := nats.Connect(b.URL())
	if err != nil {
		return fmt.Errorf("cannot reach the broker that was just started: %w", err)
	}
	defer conn.Close()
	return bus.Streams{}.Ensure(ctx, conn)
}
