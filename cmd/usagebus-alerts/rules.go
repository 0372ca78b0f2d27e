package main

import (
	"fmt"

	"github.com/usagebus/usagebus/consumer/alerts/rules"
)

type rulesCommand struct{}

func (rulesCommand) Run() error {
	_, err := fmt.Print(rules.BuiltIn)
	return err
}
