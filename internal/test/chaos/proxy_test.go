package chaos

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/usagebus/usagebus/internal/test/must"
)

// proxy is one program's way to one broker, over loopback.
type proxy struct {
	listener net.Listener
	target   string

	// flowing is held for writing while the link is silent. As on a real
	// network, what was sent meanwhile arrives afterwards, however stale.
	flowing sync.RWMutex

	mu   sync.Mutex
	up   context.Context //nolint:containedctx // its end resets the connections
	drop context.CancelFunc
	// cuts counts the resets in force, as either end of a route may have one.
	cuts int
}

func newProxy(t testing.TB, target string) *proxy {
	p := &proxy{listener: must.Get(net.Listen("tcp", "127.0.0.1:0")), target: target}
	p.up, p.drop = context.WithCancel(context.Background())
	t.Cleanup(func() {
		_ = p.listener.Close()
		p.reset()
	})
	go func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// reset breaks each connection, and each new one until admit.
func (p *proxy) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cuts++
	p.drop()
}

func (p *proxy) admit() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cuts--; p.cuts == 0 {
		p.up, p.drop = context.WithCancel(context.Background())
	}
}

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, done := context.WithCancel(p.up)
	p.mu.Unlock()
	defer done()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	go p.copy(server, client, done)
	go p.copy(client, server, done)
	<-ctx.Done()
}

func (p *proxy) copy(to, from net.Conn, done func()) {
	defer done()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		p.flowing.RLock()
		p.flowing.RUnlock() //nolint:staticcheck // only the wait matters
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
