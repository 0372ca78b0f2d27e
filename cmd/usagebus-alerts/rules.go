package main

import (
	"fmt"

	"github.com/usagebus/usagebus/consumer/alerts"
)

type rulesCommand struct{}

func (rulesCommand) Run() error {
	_, err := fmt.Print(alerts.BuiltInRules())
	return err
}
