package schema

import (
	"iter"
	"math"

	"github.com/vmihailenco/msgpack/v5"
)

// integerBound is where a float64, and so JavaScript and jq, stop holding every integer.
const integerBound = 1 << 53

// Values holds a message's measures, each of them present or absent. In the
// zero value all are absent. Values can be copied and compared.
type Values struct {
	// A slot is 0 when absent, and otherwise one more than the float's bits.
	slots [NumFields]uint64
}

// slotOf takes a value that the wire can carry. It turns -0 into 0.
func slotOf(value float64) uint64 { return math.Float64bits(math.Abs(value)) + 1 }

func (v *Values) slot(f Field) uint64 {
	if f.index() >= NumFields {
		return 0
	}
	return v.slots[f.index()]
}

func (v *Values) setSlot(f Field, slot uint64) {
	if f.index() < NumFields {
		v.slots[f.index()] = slot
	}
}

// Get returns a field's value, and whether it is present.
func (v *Values) Get(f Field) (float64, bool) {
	slot := v.slot(f)
	if slot == 0 {
		return 0, false
	}
	return math.Float64frombits(slot - 1), true
}

// OrZero returns a field's value, or 0 when it is absent.
func (v *Values) OrZero(f Field) float64 {
	value, _ := v.Get(f)
	return value
}

// Has reports whether a field is present.
func (v *Values) Has(f Field) bool { return v.slot(f) != 0 }

// Set stores a value. One that the wire cannot carry (negative, NaN, or 2^53
// and up) leaves the field absent, except that a counter wraps.
func (v *Values) Set(f Field, value float64) {
	switch {
	case value >= 0 && value < integerBound:
		v.setSlot(f, slotOf(value))
	case value >= integerBound && f.IsCounter():
		v.Set(f, math.Mod(value, integerBound))
	default:
		v.Clear(f)
	}
}

// Add raises a field, which counts as 0 if it was absent.
func (v *Values) Add(f Field, amount float64) { v.Set(f, v.OrZero(f)+amount) }

// Clear makes a field absent.
func (v *Values) Clear(f Field) { v.setSlot(f, 0) }

// Copy gives a field the value, or the absence, that it has in from.
func (v *Values) Copy(f Field, from *Values) { v.setSlot(f, from.slot(f)) }

// All yields the fields that are present, in the table's order.
func (v *Values) All() iter.Seq2[Field, float64] {
	return func(yield func(Field, float64) bool) {
		for i, slot := range &v.slots {
			if slot != 0 && !yield(Field(i+1), math.Float64frombits(slot-1)) {
				return
			}
		}
	}
}

// EncodeMsgpack writes a map by field name, so that stored values outlive
// changes to the table.
func (v Values) EncodeMsgpack(to *msgpack.Encoder) error { return Message{Values: v}.EncodeMsgpack(to) }

// UnmarshalMsgpack reads what EncodeMsgpack wrote.
func (v *Values) UnmarshalMsgpack(data []byte) error {
	var m Message
	err := m.UnmarshalMsgpack(data)
	*v = m.Values
	return err
}

var _ msgpack.Unmarshaler = (*Values)(nil)
