package web

import (
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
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

func statusOf(view *fleet.View, state freshness) status {
	s := status{State: state, Firing: len(view.Firing)}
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
	return s
}
