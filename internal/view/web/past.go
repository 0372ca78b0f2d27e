package web

import (
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

// sparkPoints is the length of the line in a row.
const sparkPoints = 60

// usagePast is a trace in columns, as the charts take it. Times are Unix seconds.
type usagePast struct {
	Time []int64   `json:"time"`
	CPU  []float32 `json:"cpu"`
	Mem  []float32 `json:"mem"`
}

func usagePastOf(trace *fleet.Trace[fleet.UsagePoint]) (past usagePast) {
	for at, point := range trace.Last(fleet.TraceLength) {
		past.Time, past.CPU, past.Mem = append(past.Time, at), append(past.CPU, point.CPUCores), append(past.Mem, point.MemBytes)
	}
	return past
}

func cpuSpark(trace *fleet.Trace[fleet.UsagePoint]) (spark []float32) {
	for _, point := range trace.Last(sparkPoints) {
		spark = append(spark, point.CPUCores)
	}
	return spark
}

// optional is nil, and so null, for a field that is absent.
func optional(values *schema.Values, field schema.Field) *float64 {
	if value, present := values.Get(field); present {
		return &value
	}
	return nil
}
