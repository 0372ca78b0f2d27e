package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/internal/web"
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
			return printExports("export NATS_URL="+shellWord(url.String())+"\n", c.DataDir)
		}
		select {
		case <-ctx.Done():
			if web.Serving(c.DataDir) { // for a broker elsewhere
				return printExports("", c.DataDir)
			}
			return err
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// prepareToken lets env print the page's secret before `usagebus web` starts. env makes
// none itself: run by root, it would leave a file that the service's user cannot read.
func prepareToken(dataDir cli.DataDir) {
	if _, err := web.EnsureToken(dataDir); err != nil {
		slog.Warn("cannot keep a secret for the page", "error", err)
	}
}

func printExports(lines string, dataDir cli.DataDir) error {
	if token, err := web.Token(dataDir); err == nil {
		lines += "export USAGEBUS_HTTP_TOKEN=" + shellWord(token) + "\n"
	} else {
		slog.Warn("the page has no secret to print", "error", err)
	}
	_, err := fmt.Print(lines)
	return err
}

// shellWord quotes what a URL leaves unescaped and a shell would act on, such
// as the brackets of an IPv6 address. A URL has no quotes of its own.
func shellWord(url string) string {
	if strings.ContainsAny(url, "[]$&;~") {
		return "'" + url + "'"
	}
	return url
}
