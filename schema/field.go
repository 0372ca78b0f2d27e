package schema

import (
	"fmt"
	"iter"
)

// Field is a measure: a field whose value is a number in [Values]. The constants
// run from 1 to [NumFields]. Any other Field, such as the zero one, is no field:
// it is absent from all Values, and its Definition is empty.
//
// A field's number changes when the table grows, so msgpack and JSON save it by name.
type Field uint16

// Fields yields the measures that occur in any of the scope's messages, in the table's order.
func Fields(in Scope) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for _, d := range measures {
			if d.In&in != 0 && !yield(d.field) {
				return
			}
		}
	}
}

// FieldsWhere returns those of the scope's measures whose rows pass a test.
func FieldsWhere(in Scope, passes func(Definition) bool) []Field {
	var fields []Field
	for f := range Fields(in) {
		if passes(f.Definition()) {
			fields = append(fields, f)
		}
	}
	return fields
}

// Counters returns the scope's counters. There are at most [NumCounters].
func Counters(in Scope) []Field {
	return FieldsWhere(in, func(d Definition) bool { return d.Kind == Counter })
}

// FieldNamed finds a measure by its name on the wire.
func FieldNamed(name string) (Field, bool) {
	d := byName[name]
	if d == nil {
		return 0, false
	}
	return d.field, d.field != 0
}

// index is the field's place among the measures. For the zero Field it wraps, and is out of range too.
func (f Field) index() uint { return uint(f) - 1 }

var noRow Definition

func (f Field) row() *Definition {
	if f.index() >= uint(len(measures)) {
		return &noRow
	}
	return measures[f.index()]
}

// IsValid reports whether the field is in the table.
func (f Field) IsValid() bool { return f.row() != &noRow }

// Definition returns a copy of the field's row in the table.
func (f Field) Definition() Definition { return *f.row() }

// IsCounter reports whether the field only rises within a series.
func (f Field) IsCounter() bool { return f.row().Kind == Counter }

// String returns the field's name on the wire.
func (f Field) String() string {
	if !f.IsValid() {
		return fmt.Sprintf("Field(%d)", uint16(f))
	}
	return f.row().Name
}
