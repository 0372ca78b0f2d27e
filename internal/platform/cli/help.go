package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// aboutFlags are those that describe a program and end it. They have no variables.
type aboutFlags struct {
	Version    kong.VersionFlag `env:"-" help:"Print the version."`
	Completion completionFlag   `env:"-" placeholder:"SHELL" help:"Print the completion script for bash, zsh or fish."`
}

// Examples lays out indented shell lines and their # comments, for a command's Help method to return.
func Examples(script string) string {
	// kong leaves a block of indented lines as it is, less their common indent.
	return "Examples:\n" + script
}

// version is what Go stamps from the checkout: its tag, or else the commit's time and hash.
func version(program string) string {
	stamp := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		stamp = build.Main.Version
	}
	return fmt.Sprintf("%s %s %s %s/%s", program, stamp, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
