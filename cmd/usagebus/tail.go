package main

import (
	"bufio"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/schema"
)

// tailBacklog is how many messages may wait for a slow reader before the client drops some, and says so.
const tailBacklog = 1 << 16

type tailCommand struct {
	bus.Flags
	tenants.Flag
	JSON  bool          `help:"Print JSON Lines with every field, under the wire's names."`
	Nodes []string      `placeholder:"NODE" help:"Print only these nodes' messages."`
	Type  []schema.Type `enum:"node,container,event,share" placeholder:"TYPE" help:"Print only these types: ${enum}."`
}

func (*tailCommand) Help() string {
	return cli.Examples(`
		# Starts, exits and OOM kills, as they happen
		usagebus tail --type event
		# Every field of one node's containers
		usagebus tail --json --type container --nodes node1 | jq .`)
}

func (c *tailCommand) Validate() error {
	if len(c.Nodes) > 0 && slices.Contains(c.Type, schema.TypeShare) {
		return errors.New("shares belong to no node: leave out --nodes or --type share")
	}
	if slices.Contains(c.Nodes, "") {
		return errors.New("--nodes has an empty name")
	}
	return nil
}

func (c *tailCommand) Run(ctx context.Context) error {
	tenantMap, err := c.Load()
	if err != nil {
		return err
	}
	conn, err := c.Connect(ctx, "usagebus tail")
	if err != nil {
		return err
	}
	defer conn.Close()
	// One channel keeps the broker's order across the filters.
	arrivals := make(chan *nats.Msg, tailBacklog)
	for _, filter := range c.filters() {
		if _, err := conn.ChanSubscribe(filter, arrivals); err != nil {
			return err
		}
	}
	return c.print(ctx, arrivals, tenantMap)
}

func (c *tailCommand) filters() []string {
	if len(c.Nodes) == 0 {
		return []string{schema.NodeSubjects, schema.ShareSubjects}
	}
	return consumer.Filters(c.Nodes)
}

func (c *tailCommand) print(ctx context.Context, arrivals <-chan *nats.Msg, tenantMap *tenants.Map) error {
	var (
		out       = bufio.NewWriter(os.Stdout)
		sometimes = rate.Sometimes{Interval: 10 * time.Second}
		decoder   schema.Decoder
		m         schema.Message
		skipped   int
	)
	format := appendReadable
	if c.JSON {
		format = func(dst []byte, m *schema.Message) []byte { return m.AppendJSON(dst) }
	}
	for {
		select {
		case <-ctx.Done():
			return out.Flush()
		case arrival := <-arrivals:
			err := decoder.Decode(arrival.Data, &m)
			if err == nil && m.Subject() != arrival.Subject {
				err = errors.New("the payload belongs on another subject")
			}
			if err != nil {
				skipped++
				sometimes.Do(func() { slog.Warn("skipped a message", "subject", arrival.Subject, "reason", err, "total", skipped) })
			} else if len(c.Type) == 0 || slices.Contains(c.Type, m.Type) {
				if m.ID != "" {
					m.Tenant = tenantMap.Of(m.Node, &m.Workload)
				}
				if _, err := out.Write(append(format(out.AvailableBuffer(), &m), '\n')); err != nil {
					return err
				}
			}
		}
		if len(arrivals) == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}
