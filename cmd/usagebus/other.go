//go:build !linux

package main

import "errors"

// The commands that measure their own node.
type (
	upCommand     struct{ linuxOnly }
	doctorCommand struct{ linuxOnly }
)

type linuxOnly struct{}

func (linuxOnly) Run() error {
	return errors.New("only a Linux node can be measured: from here, use the viewers and consumers with --server")
}
