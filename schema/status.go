package schema

import (
	"errors"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// TypeStatus is the type of a [Status].
const TypeStatus Type = "consumer"

// The limits of a status, beyond those of any payload.
const (
	MaxStatusMachines = 16
	MaxStatusInterval = time.Hour
)

// Status is what a consumer says of itself every few seconds.
type Status struct {
	Type Type `json:"type" msgpack:"type"`
	// Host and Name identify the consumer. The name is its instance.
	Host string `json:"host" msgpack:"host"`
	Name string `json:"name" msgpack:"name"`
	// Machines is the work that it does, such as shares and alerts.
	Machines []string `json:"machines,omitempty" msgpack:"machines,omitempty"`
	// StartedUS is when the program started, by its host's clock. It tells one run from the next.
	StartedUS int64 `json:"started_us" msgpack:"started_us"`
	// IntervalUS is the time until the next status.
	IntervalUS int64 `json:"interval_us" msgpack:"interval_us"`
	// LagUS is how far behind the stream it is.
	LagUS int64 `json:"lag_us" msgpack:"lag_us"`
	// LostMessages counts the messages that it will never apply, since it started.
	LostMessages int64 `json:"lost_messages" msgpack:"lost_messages"`
	// Trouble says why it is unhealthy, and is empty if it is not.
	Trouble string `json:"trouble,omitempty" msgpack:"trouble,omitempty"`
	// Stopping marks the last status of a consumer that was told to stop.
	Stopping bool `json:"stopping,omitempty" msgpack:"stopping,omitempty"`
}

// Subject returns the subject that a status is published on.
func (s *Status) Subject() string { return statusPrefix + Token(s.Host) + "." + Token(s.Name) }

// MarshalStatus returns a status's payload.
func MarshalStatus(s *Status) []byte {
	typed := *s
	typed.Type = TypeStatus
	payload, _ := msgpack.Marshal(&typed) // every field has an encoding
	return payload
}

// UnmarshalStatus returns the status in a payload from anyone, skipping the keys that it does not know.
func UnmarshalStatus(payload []byte) (*Status, error) {
	var d Decoder
	s := new(Status)
	err := d.eachKey(payload, func(key string) error { return d.statusValue(key, s) })
	switch {
	case err != nil:
		return nil, err
	case s.Type != TypeStatus:
		return nil, fmt.Errorf("the message has the type %.40q, not %s", s.Type, TypeStatus)
	case s.Host == "" || s.Name == "":
		return nil, errors.New("the message has no host or no name")
	case max(len(s.Host), len(s.Name)) > MaxNameBytes:
		return nil, fmt.Errorf("the host or the name is over the limit of %d bytes", MaxNameBytes)
	case s.IntervalUS == 0 || s.IntervalUS > MaxStatusInterval.Microseconds():
		return nil, fmt.Errorf("the message needs an interval_us of at most %v", MaxStatusInterval)
	}
	return s, nil
}

func (d *Decoder) statusValue(key string, s *Status) (err error) {
	switch key {
	case "type":
		err = d.text((*string)(&s.Type))
	case "host":
		err = d.text(&s.Host)
	case "name":
		err = d.text(&s.Name)
	case "machines":
		s.Machines, err = d.machines()
	case "started_us":
		s.StartedUS, err = d.integer()
	case "interval_us":
		s.IntervalUS, err = d.integer()
	case "lag_us":
		s.LagUS, err = d.integer()
	case "lost_messages":
		s.LostMessages, err = d.integer()
	case "trouble":
		err = d.text(&s.Trouble)
	case "stopping":
		s.Stopping, err = d.codec.DecodeBool()
	default:
		err = d.skip(maxDepth)
	}
	return err
}

func (d *Decoder) machines() ([]string, error) {
	count, err := d.fits(d.codec.DecodeArrayLen())
	if err != nil {
		return nil, err
	}
	if count > MaxStatusMachines {
		return nil, fmt.Errorf("there are %d machines, and the limit is %d", count, MaxStatusMachines)
	}
	names := make([]string, count)
	for i := range names {
		if err := d.text(&names[i]); err != nil {
			return nil, err
		}
	}
	return names, nil
}
