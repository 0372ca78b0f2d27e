// Package schema is the wire contract of usagebus: the table of fields, the
// messages, their msgpack codec and their NATS subjects.
//
// It imports nothing else of usagebus, and no NATS client.
package schema

//go:generate go test -run Current -update
