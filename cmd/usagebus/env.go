package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
)

type envCommand struct {
	cli.DataDir
	Wait   time.Duration `default:"2s" help:"How long to wait for a broker that is starting."`
	Remote bool          `help:"Print the address for other machines, of a broker that listens beyond loopback."`
}

func (*envCommand) Help() string {
	return cli.Examples(`
		# Let any NATS client in this shell use the embedded broker
		eval "$(usagebus env)"
		# The address to give to other machines
		usagebus env --remote`)
}

func (c *envCommand) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Wait)
	defer cancel()
	find := bus.EmbeddedURL
	if c.Remote {
		find = bus.RemoteURL
	}
	for {
		url, err := find(c.DataDir)
		if err == nil {
			_, err = fmt.Println("export NATS_URL=" + shellWord(url.String()))
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// shellWord quotes what a URL leaves unescaped and a shell would act on, such
// as the brackets of an IPv6 address. A URL has no quotes of its own.
func shellWord(url string) string {
	if strings.ContainsAny(url, "[]$&;") {
		return "'" + url + "'"
	}
	return url
}
