package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Config is the embedded broker's flags.
type Config struct {
	Listen      string `default:"127.0.0.1:4222" placeholder:"HOST:PORT" help:"Address of the embedded broker; port 0 takes a free one. Beyond loopback it needs TLS (${default})."`
	TLSCert     string `name:"listen-tlscert" placeholder:"FILE" help:"Certificate with which the embedded broker serves TLS."`
	TLSKey      string `name:"listen-tlskey" placeholder:"FILE" help:"That certificate's key."`
	Unencrypted bool   `name:"listen-unencrypted" help:"Listen beyond loopback without TLS: whoever sees the traffic gets the secret, and can read, forge and delete everything."`
}

func (c Config) address() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen takes HOST:PORT, such as 127.0.0.1:4222: %w", err)
	}
	if !address.IP.IsLoopback() && c.TLSCert == "" && !c.Unencrypted {
		return nil, fmt.Errorf("--listen %q is not a loopback address: give --listen-tlscert and --listen-tlskey, "+
			"or --listen-unencrypted to let the network see the secret and all samples", c.Listen)
	}
	if address.IP == nil {
		address.IP = net.IPv4zero
	}
	return address, nil
}

// tlsConfig returns nil if the broker is to have no TLS.
func (c Config) tlsConfig() (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		return nil, nil
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, errors.New("--listen-tlscert and --listen-tlskey go together")
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if pathErr := new(os.PathError); errors.As(err, &pathErr) {
		err = pathErr.Err // the path may be the key itself, given by mistake
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the files of --listen-tlscert and --listen-tlskey: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

// publicHost is the name under which other machines reach the broker and accept its certificate.
func publicHost(ip net.IP, secure *tls.Config) string {
	host := ip.String()
	if ip.IsUnspecified() {
		host, _ = os.Hostname()
	}
	if secure == nil || secure.Certificates[0].Leaf.VerifyHostname(host) == nil {
		return host
	}
	leaf := secure.Certificates[0].Leaf
	for _, name := range leaf.DNSNames {
		if !strings.HasPrefix(name, "*") {
			return name
		}
	}
	if len(leaf.IPAddresses) > 0 {
		return leaf.IPAddresses[0].String()
	}
	return host
}

// serveLocally admits this machine's programs to a TLS broker, with the secret
// as ever, so that they need neither its authority nor a name on its certificate.
func serveLocally(listener net.Listener, broker *server.Server) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		inner, err := broker.InProcessConn()
		if err != nil {
			_ = client.Close()
			continue
		}
		go relay(inner, client)
		go relay(client, inner)
	}
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
