package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/alerts"
	"github.com/usagebus/usagebus/consumer/alerts/rules"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/internal/text/when"
	"github.com/usagebus/usagebus/schema"
)

type backtestCommand struct {
	Rules   string               `type:"path" placeholder:"FILE" help:"YAML file of alert rules (the built-in ones)."`
	JSON    bool                 `help:"Print each change as a line of an alerts file, and no tables."`
	Nodes   []string             `placeholder:"NODE" help:"Replay only these nodes' messages."`
	Period  when.Flags           `embed:""`
	Tenants tenants.Flag         `embed:""`
	Server  consumer.ServerFlags `embed:""`
}

func (c *backtestCommand) Run(ctx context.Context) error {
	if !c.Period.Given() {
		c.Period.Since = "24h"
	}
	period, err := c.Period.Period(time.Now())
	if err != nil {
		return err
	}
	set, err := rules.Load(c.Rules)
	if err != nil {
		return err
	}
	tenantMap, err := c.Tenants.Load()
	if err != nil {
		return err
	}
	var got alerts.Recorder
	flags := consumer.Flags{Nodes: c.Nodes, Replay: consumer.ReplayFlags(c.Period), ServerFlags: c.Server}
	if err := flags.Run(ctx, consumer.Program{Name: program, Build: func(*consumer.Env) ([]consumer.Machine, error) {
		return []consumer.Machine{alerts.NewWithRules(set, tenantMap, &got)}, nil
	}}); err != nil {
		return err
	}
	if !c.JSON {
		return printEpisodes(os.Stdout, set, episodesOf(got.Changes), period.Zone)
	}
	for _, change := range got.Changes {
		if _, err := os.Stdout.Write(append(change.AppendJSON(nil), '\n')); err != nil {
			return err
		}
	}
	return nil
}

// episodesOf returns the last change of each time that an alert fired, by when it did.
func episodesOf(changes []*schema.Alert) (episodes []*schema.Alert) {
	open := map[string]int{}
	for _, change := range changes {
		if change.State == schema.Firing {
			open[change.Fingerprint] = len(episodes)
			episodes = append(episodes, change)
		} else {
			episodes[open[change.Fingerprint]] = change
		}
	}
	slices.SortStableFunc(episodes, func(a, b *schema.Alert) int { return cmp.Compare(a.FiredUS, b.FiredUS) })
	return episodes
}

func printEpisodes(out io.Writer, set *rules.Set, episodes []*schema.Alert, zone *time.Location) error {
	table, fired, open := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), map[string]int{}, map[string]int{}
	if len(episodes) > 0 {
		fmt.Fprintln(table, "FIRED\tLASTED\tALERT\tOF\tSUMMARY")
	}
	for _, a := range episodes {
		lasted := (time.Duration(a.TimeUS-a.FiredUS) * time.Microsecond).Round(time.Second).String()
		if fired[a.Alert]++; a.State == schema.Firing {
			lasted = "to the end"
			open[a.Alert]++
		}
		of := strings.Trim(a.Labels["node"]+"/"+cmp.Or(a.Labels["name"], a.Labels["tenant"]), "/")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", time.UnixMicro(a.FiredUS).In(zone).Format(time.DateTime),
			lasted, a.Alert, plain.Terminal(of), plain.Terminal(a.Annotations["summary"]))
	}
	if len(episodes) > 0 {
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "RULE\tFIRED\tSTILL FIRING")
	for _, name := range set.Names() {
		fmt.Fprintf(table, "%s\t%d\t%d\n", name, fired[name], open[name])
	}
	return table.Flush()
}
