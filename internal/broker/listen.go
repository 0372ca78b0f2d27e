package broker

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/usagebus/usagebus/internal/listen"
)

// Config is the embedded broker's flags.
type Config struct {
	Listen      string `default:"127.0.0.1:4222" placeholder:"HOST:PORT" help:"Address of the embedded broker; port 0 takes a free one. Beyond loopback it needs TLS (${default})."`
	TLSCert     string `name:"listen-tlscert" placeholder:"FILE" help:"Certificate with which the embedded broker serves TLS."`
	TLSKey      string `name:"listen-tlskey" placeholder:"FILE" help:"That certificate's key."`
	Unencrypted bool   `name:"listen-unencrypted" help:"Listen beyond loopback without TLS: whoever sees the traffic gets the secret, and can read, forge and delete everything."`
}

func (c Config) resolve() (*net.TCPAddr, *tls.Config, error) {
	return listen.Config{
		Flag: "--listen", Example: "127.0.0.1:4222", Address: c.Listen, TLSCert: c.TLSCert, TLSKey: c.TLSKey, Unencrypted: c.Unencrypted,
	}.Resolve()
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
