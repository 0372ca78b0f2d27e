package schema

// TypeAlert is the type of an [Alert].
const TypeAlert Type = "alert"

const (
	// RepeatHeader is on a firing alert that is published again, and is no news.
	RepeatHeader = "Usage-Repeat"
	// JudgeHeader names the host and the instance that published an alert.
	JudgeHeader = "Usage-Judge"
	// UnclaimedHeader is on a repeat whose sender will end the alert, unless a judge that holds it repeats it.
	UnclaimedHeader = "Usage-Unclaimed"
)

// AlertState says what has happened to an alert.
type AlertState string

// The states that are published.
const (
	Firing   AlertState = "firing"
	Resolved AlertState = "resolved"
)

// Alert is the payload on an alert's subject, and a line of an alerts file.
type Alert struct {
	Type  Type       `json:"type" msgpack:"type"`
	Alert string     `json:"alert" msgpack:"alert"`
	State AlertState `json:"state" msgpack:"state"`
	// Fingerprint is 16 hex digits that depend on the labels alone.
	Fingerprint string `json:"fingerprint" msgpack:"fingerprint"`
	// TimeUS is when the state changed, and FiredUS when the alert began to fire.
	TimeUS      int64              `json:"time_us" msgpack:"time_us"`
	FiredUS     int64              `json:"fired_us" msgpack:"fired_us"`
	Labels      map[string]string  `json:"labels" msgpack:"labels"`
	Annotations map[string]string  `json:"annotations" msgpack:"annotations"`
	Values      map[string]float64 `json:"values" msgpack:"values"`
}
