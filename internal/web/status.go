package web

import (
	"github.com/usagebus/usagebus/internal/fleet"
	"github.com/usagebus/usagebus/schema"
)

// freshness says whether the figures are current, or why not.
type freshness string

const (
	live         freshness = "live"
	waiting      freshness = "waiting" // no node has been heard
	catchingUp   freshness = "catching-up"
	silent       freshness = "silent" // every node is
	disconnected freshness = "disconnected"
)

// status is the head of every view.
type status struct {
	State       freshness `json:"state"`
	Time        int64     `json:"time,omitzero"` // of the newest tick, in Unix seconds
	Nodes       int       `json:"nodes"`
	SilentNodes int       `json:"silentNodes"`
	Containers  int       `json:"containers"`
	Firing      int       `json:"firing"`
	CPU         float64   `json:"cpu"`
	CPUCount    float64   `json:"cpuCount"`
	Mem         float64   `json:"mem"`
	MemTotal    float64   `json:"memTotal"`
}

func statusOf(view *fleet.View, connected bool) status {
	s := status{Firing: len(view.Firing)}
	if !view.Time.IsZero() {
		s.Time = view.Time.Unix()
	}
	for _, n := range view.Nodes {
		if n.Silent {
			s.SilentNodes++
			continue
		}
		values := &n.Heartbeat.Values
		s.Nodes++
		s.Containers += len(n.Containers)
		s.CPU += values.OrZero(schema.CPUCores)
		s.CPUCount += values.OrZero(schema.CPUCount)
		s.Mem += n.MemUsedBytes()
		s.MemTotal += values.OrZero(schema.MemTotalBytes)
	}
	switch {
	case !connected:
		s.State = disconnected
	case view.CatchingUp:
		s.State = catchingUp
	case s.Nodes > 0:
		s.State = live
	case s.Time == 0:
		s.State = waiting
	default:
		s.State = silent
	}
	return s
}
