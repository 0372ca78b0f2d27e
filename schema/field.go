package schema

import (
	"iter"
	"slices"
)

// Kind says how a field is typed on the wire and how it behaves over time.
type Kind uint8

// The kinds. Counter, Gauge and Real are the measures, which live in [Values].
const (
	Counter Kind = iota // an integer that only rises within a series
	Gauge               // an integer that moves both ways
	Real                // a float that moves both ways
	Integer             // an integer that identifies or orders, and measures nothing
	Text
	Flag
	TextMap
)

// Scope is a set of message types.
type Scope uint8

// The scopes. An event carries its container's fields as well as its own.
const (
	InNode Scope = 1 << iota
	InContainer
	InEvent
	InShare

	inWorkload  = InContainer | InEvent
	inPublished = InNode | inWorkload
)

// Definition is one row of the table of fields.
type Definition struct {
	Name string
	Kind Kind
	Unit string
	In   Scope
	Help string
	// Prometheus has a measure's names on /metrics, where microseconds are seconds.
	// Less any usagebus_, a name starts with whose it is: container_, node_, machine_ or tenant_.
	Prometheus []string

	key     []byte // Name, as msgpack
	place   uint8  // among all rows, from 1
	field   Field  // for a measure
	bit     uint64 // for an attribute: its place in a set of them
	text    func(*Message) *string
	integer func(*Message) *int64
	flag    func(*Message) *bool
}

// Field is a measure: a field whose value is a number in [Values].
type Field uint8

// maxFields is the room in [Values]. Raise it when the table outgrows it.
const maxFields = 64

var (
	measures []*Definition
	byName   = map[string]*Definition{}
)

func register(d Definition) *Definition {
	d.key = encodeKey(d.Name)
	if d.Kind > Real {
		d.bit = 1 << (len(byName) - len(measures))
	}
	byName[d.Name] = &d
	d.place = uint8(len(byName))
	return &d
}

func measure(name string, kind Kind, unit string, in Scope, help string, prometheus ...string) Field {
	field := Field(len(measures))
	if field == maxFields {
		panic("schema: raise maxFields")
	}
	measures = append(measures, register(Definition{Name: name, Kind: kind, Unit: unit, In: in, Help: help, Prometheus: prometheus, field: field}))
	return field
}

func text(name string, in Scope, at func(*Message) *string, help string) *Definition {
	return register(Definition{Name: name, Kind: Text, In: in, Help: help, text: at})
}

func integer(name, unit string, in Scope, at func(*Message) *int64, help string) *Definition {
	return register(Definition{Name: name, Kind: Integer, Unit: unit, In: in, Help: help, integer: at})
}

func boolean(name string, in Scope, at func(*Message) *bool, help string) *Definition {
	return register(Definition{Name: name, Kind: Flag, In: in, Help: help, flag: at})
}

// Definitions returns every row of the table, in wire order.
func Definitions() []*Definition { return slices.Concat(attributes, measures) }

// Fields yields the measures that occur in any of the scope's messages.
func Fields(in Scope) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for _, d := range measures {
			if d.In&in != 0 && !yield(d.field) {
				return
			}
		}
	}
}

// FieldNamed finds a measure by its name on the wire.
func FieldNamed(name string) (Field, bool) {
	d := byName[name]
	if d == nil || d.Kind > Real {
		return 0, false
	}
	return d.field, true
}

// Definition returns the field's row in the table.
func (f Field) Definition() *Definition { return measures[f] }

// IsCounter reports whether the field only rises within a series.
func (f Field) IsCounter() bool { return measures[f].Kind == Counter }

func (f Field) String() string { return measures[f].Name }

// TextOf returns a message's value for a row of kind [Text].
func (d *Definition) TextOf(m *Message) string { return *d.text(m) }
