// Package fleet keeps what the viewers show: the latest of every node,
// container and tenant, a few minutes of their past, and recent events and alerts.
package fleet

import (
	"iter"
	"time"

	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/schema"
)

// View is the fleet as last heard. It is borrowed for one call of [Fleet.Read].
type View struct {
	// Time is that of the newest tick, or zero before the first.
	Time time.Time
	// CatchingUp says that history is still being read.
	CatchingUp bool
	// Nodes has the silent ones too, for [KeepSilent].
	Nodes map[string]*Node
	// Shares is the latest tick of shares, and Tenants has the past of each of its rows.
	Shares  shares.Report
	Tenants map[string]*Trace[SharePoint]
	// Events and Resolved are the latest [MaxRecent] of each, oldest first.
	Events   []Event
	Resolved []*schema.Alert
	// Firing is by fingerprint.
	Firing map[string]*schema.Alert
}

// Node is one machine. A silent one has no containers.
type Node struct {
	Heartbeat  schema.Message
	Time       time.Time // of its last tick
	Silent     bool
	Rates      Rates
	Trace      Trace[UsagePoint]     // its memory is the total less what is available
	Containers map[string]*Container // by id

	heard time.Time
	ticks int64
}

// Container is one running workload.
type Container struct {
	// Sample is the last one, under the tenant that the tenants file gives it.
	Sample schema.Message
	// PublishedTenant is the one that it came with.
	PublishedTenant string
	// Rates are per second, over the last tick.
	Rates Rates
	Trace Trace[UsagePoint] // its memory is the working set

	tick int64 // the node's count of ticks when it was last seen
}

// Rates are the rises that viewers show. One that is not known is zero.
type Rates struct {
	IOBytes  float64 // read and written
	NetBytes float64 // received and sent
	// Throttled is the part of the quota periods in which it was held back.
	Throttled float64
}

// Event is a start, an exit or an OOM kill.
type Event struct {
	Time    time.Time
	Message schema.Message
}

// UsagePoint is what a node or a container used at one time.
type UsagePoint struct{ CPUCores, MemBytes float32 }

// SharePoint is a tenant's dominant share at one time, and its fair share then.
type SharePoint struct{ Dominant, Fair float32 }

// Containers yields every running container, in no order.
func (v *View) Containers() iter.Seq[*Container] {
	return func(yield func(*Container) bool) {
		for _, n := range v.Nodes {
			for _, c := range n.Containers {
				if !yield(c) {
					return
				}
			}
		}
	}
}

// MemUsedBytes returns the node's memory that is not available.
func (n *Node) MemUsedBytes() float64 {
	available, known := n.Heartbeat.Values.Get(schema.MemAvailableBytes)
	if !known {
		return 0
	}
	return max(0, n.Heartbeat.Values.OrZero(schema.MemTotalBytes)-available)
}
