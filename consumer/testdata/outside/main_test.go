package main

import (
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/consumertest"
)

func TestOnlyANewPeakIsWritten(t *testing.T) {
	var out strings.Builder
	feed := consumer.NewFeed(&peaks{out: &out, byTenant: map[string]float64{}})
	node := consumertest.NewNode("node1", 4, 1024)
	for second, mebibytes := range []float64{2, 1, 3} {
		consumertest.Deliver(t, feed, node.Tick(time.Duration(second)*time.Second, consumertest.Container("shop", 0, mebibytes)))
	}
	if want := "\"shop\" 2097152\n\"shop\" 3145728\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
