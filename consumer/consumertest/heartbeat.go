package consumertest

import (
	"slices"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/schema"
)

// WithHeartbeat returns a tick whose heartbeat has been edited.
func WithHeartbeat(tick []consumer.Delivery, edit func(*schema.Message)) []consumer.Delivery {
	tick = slices.Clone(tick)
	last := &tick[len(tick)-1]
	heartbeat, err := schema.Unmarshal(last.Payload)
	if err != nil {
		panic(err)
	}
	edit(heartbeat)
	last.Payload = schema.Marshal(heartbeat)
	return tick
}

// AtStop returns a tick as the last of a clean stop.
func AtStop(tick []consumer.Delivery) []consumer.Delivery {
	return WithHeartbeat(tick, func(heartbeat *schema.Message) { heartbeat.Stopping = true })
}

// RenamedFrom returns a tick as a publisher sends it whose node had another name.
func RenamedFrom(former string, tick []consumer.Delivery) []consumer.Delivery {
	return WithHeartbeat(tick, func(heartbeat *schema.Message) { heartbeat.FormerNode = former })
}
