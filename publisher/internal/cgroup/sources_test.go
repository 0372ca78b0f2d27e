package cgroup

import (
	"testing"

	"github.com/usagebus/usagebus/schema"
)

// A key that is copied from its neighbour must not keep a gate that says nothing about it.
func TestOnlyFiguresOfTheNodeWaitForTheNode(t *testing.T) {
	for _, source := range sources {
		for _, k := range source.keys {
			isOfNode := k.slot >= ingredients && schema.Field(k.slot-ingredients).Definition().In&schema.InNode != 0
			for _, gate := range nodeGates {
				if k.when&gate.reason != 0 && !isOfNode {
					t.Errorf("%q in %s waits for a figure of the node to rise, but is no part of one", k.name, source.name)
				}
			}
		}
	}
}
