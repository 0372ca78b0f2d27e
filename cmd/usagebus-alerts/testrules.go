package main

import (
	"fmt"

	"github.com/usagebus/usagebus/consumer/alerts/ruletest"
	"github.com/usagebus/usagebus/internal/text/plain"
)

// maxDifferences is how many are shown of one test.
const maxDifferences = 20

type testCommand struct {
	Files []string `arg:"" name:"file" help:"Files of tests. Each names its rules."`
}

func (c *testCommand) Run() error {
	ran, failed := 0, 0
	for _, file := range c.Files {
		tests, err := ruletest.Load(file)
		if err != nil {
			return err
		}
		for _, t := range tests {
			differences, err := t.Run()
			if err != nil {
				return fmt.Errorf("%s:%d: %w", file, t.Line, err)
			}
			if ran++; len(differences) == 0 {
				fmt.Println("ok  ", plain.Terminal(t.Name))
				continue
			}
			failed++
			fmt.Println("FAIL", plain.Terminal(fmt.Sprintf("%s (%s:%d)", t.Name, file, t.Line)))
			if more := len(differences) - maxDifferences; more > 1 {
				differences = append(differences[:maxDifferences], fmt.Sprintf("and %d more", more))
			}
			for _, difference := range differences {
				fmt.Println("    ", difference)
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d tests failed", failed, ran)
	}
	return nil
}
