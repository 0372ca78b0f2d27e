// Command peaks writes a line whenever a tenant's container reaches a new peak of memory.
// It is a consumer as anyone would write one, in a module of their own.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

const stateVersion = 1

// peaks is the machine. It has no clock or I/O of its own, so a test can feed it a list of messages.
type peaks struct {
	out      io.Writer
	byTenant map[string]float64
}

func (p *peaks) Name() string { return "peaks" }

func (p *peaks) Observe(tick *history.Tick, _ consumer.Clock) error {
	for _, reading := range tick.Series {
		tenant := reading.Sample.Tenant
		bytes, known := reading.Sample.Values.Get(schema.MemWorkingSetBytes)
		if !known || bytes <= p.byTenant[tenant] {
			continue
		}
		p.byTenant[tenant] = bytes
		if _, err := fmt.Fprintf(p.out, "%q %.0f\n", tenant, bytes); err != nil {
			return err
		}
	}
	return nil
}

// Advance returns the zero time, since nothing here is ever due by the clock.
func (p *peaks) Advance(consumer.Clock) (time.Time, error) { return time.Time{}, nil }

// With Save and Restore, the peaks and the file go on after a restart or a crash.
func (p *peaks) Save() ([]byte, error) { return consumer.MarshalState(stateVersion, &p.byTenant) }

func (p *peaks) Restore(state []byte) error {
	return consumer.UnmarshalState(state, stateVersion, &p.byTenant)
}

func main() {
	var flags struct {
		Out string `default:"peaks.log" help:"File to append to."`
		consumer.Flags
	}
	command := kong.Parse(&flags)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command.FatalIfErrorf(flags.Run(ctx, consumer.Program{Name: "peaks", Build: func(env *consumer.Env) ([]consumer.Machine, error) {
		file, err := env.Outputs.Open(flags.Out, "")
		return []consumer.Machine{&peaks{out: file, byTenant: map[string]float64{}}}, err
	}}))
}
