// Package cli is what all the programs share: flags, logging, signals and the data folder.
package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

// Main parses the command line into grammar, calls its Run method with a
// context that ends on SIGTERM or Ctrl-C, and exits if that fails. Each flag
// also has a USAGEBUS_* variable. A command's Help method returns its [Examples].
func Main[Grammar any](name, description string, grammar *Grammar, options ...kong.Option) {
	// No goroutine that logs waits for a terminal after Ctrl-S, or for a journal that stands still.
	log := NewOutlet("standard error", os.Stderr)
	stderr := &censor{out: log, secrets: hideSecrets()}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// A later signal ends a program that is slow to stop. timeout(1) sends two at once.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	defer flushOutlets(ctx, log)

	hostname, _ := os.Hostname()
	parser := kong.Must(grammar, append([]kong.Option{
		kong.Name(name),
		kong.Description(description),
		kong.DefaultEnvars("USAGEBUS"),
		kong.Writers(os.Stdout, stderr),
		kong.Exit(func(status int) {
			flushOutlets(ctx, log)
			os.Exit(status)
		}),
		kong.ShortUsageOnError(),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
		kong.Embed(new(aboutFlags)),
		kong.Vars{"hostname": hostname, "data_dir": DefaultDataDir(), "version": version(name)},
		kong.BindTo(ctx, (*context.Context)(nil)),
	}, options...)...)
	answerShell(parser)
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	// Only the parser quotes arguments blindly, and a short user name would garble our own errors.
	stderr.secrets = nil
	if err := command.Run(); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		command.FatalIfErrorf(err)
	}
}
