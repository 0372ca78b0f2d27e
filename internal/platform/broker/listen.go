package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/usagebus/usagebus/internal/platform/listen"
)

// Config is the embedded broker's flags.
type Config struct {
	Listen      string `default:"127.0.0.1:4222" placeholder:"HOST:PORT" help:"Address of the embedded broker; port 0 takes a free one. Beyond loopback it needs TLS (${default})."`
	TLSCert     string `name:"listen-tlscert" placeholder:"FILE" help:"Certificate with which the embedded broker serves TLS."`
	TLSKey      string `name:"listen-tlskey" placeholder:"FILE" help:"That certificate's key."`
	Unencrypted bool   `name:"listen-unencrypted" help:"Listen beyond loopback without TLS: whoever sees the traffic gets every sample, and the credentials that are used."`
}

func (c Config) resolve() (*net.TCPAddr, *tls.Config, error) {
	return listen.Config{
		Flag: "--listen", Example: "127.0.0.1:4222", Address: c.Listen, TLSCert: c.TLSCert, TLSKey: c.TLSKey, Unencrypted: c.Unencrypted,
	}.Resolve()
}

func errPortTaken(address *net.TCPAddr) error {
	return fmt.Errorf("%s is already in use: choose another address with --listen, or use the NATS server there with --server", address)
}

// addressOf gives a wanted address the port that it got, so that port 0 is chosen only once.
func addressOf(got net.Addr, wanted *net.TCPAddr) *net.TCPAddr {
	return &net.TCPAddr{IP: wanted.IP, Port: got.(*net.TCPAddr).Port}
}

// urlsOf returns a server's address, with the secret, for this machine and for others.
func (b *Broker) urlsOf(server *natsServer) (local, remote url.URL) {
	address := server.address()
	port := strconv.Itoa(address.Port)
	local = url.URL{Scheme: "nats", User: url.User(server.secret), Host: address.String()}
	remote = url.URL{Scheme: "nats", User: local.User, Host: net.JoinHostPort(listen.PublicHost(address.IP, b.secure), port)}
	if b.secure != nil {
		local.Host = b.local.Addr().String()
		remote.Scheme = "tls"
	} else if address.IP.IsUnspecified() {
		local.Host = net.JoinHostPort("127.0.0.1", port)
	}
	return local, remote
}

// holdPort turns clients away, so that no other program takes the port and gets their credentials.
func holdPort(address *net.TCPAddr) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	go accept(listener, func(client net.Conn) { _ = client.Close() })
	return listener, nil
}

// listenLocally admits this machine's programs to a TLS broker, with the secret
// as ever, so that they need neither its authority nor a name on its certificate.
func (b *Broker) listenLocally() error {
	if b.secure == nil {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b.local = listener
	go accept(listener, b.admitLocally)
	return nil
}

func (b *Broker) admitLocally(client net.Conn) {
	server := b.state.Load().server
	if server == nil {
		_ = client.Close()
		return
	}
	inner, err := server.InProcessConn()
	if err != nil {
		_ = client.Close()
		return
	}
	go relay(inner, client)
	go relay(client, inner)
}

// accept hands over each connection, until the listener is closed.
func accept(listener net.Listener, handle func(net.Conn)) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		handle(client)
	}
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
