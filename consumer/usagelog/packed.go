package usagelog

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// packed is a [usage] in half the memory, for those that change once a window at most. It is a [savedUsage] as msgpack.
type packed []byte

func (l *Machine) unpack(p packed) usage {
	if len(p) == 0 {
		return usage{}
	}
	var saved savedUsage
	if err := msgpack.Unmarshal(p, &saved); err != nil {
		l.err = errors.Join(l.err, fmt.Errorf("the log's state is damaged: %w", err))
	}
	return saved.restore()
}

func pack(saved savedUsage) packed {
	var data bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&data)
	encoder.UseCompactInts(true)
	encoder.UseCompactFloats(true)
	_ = encoder.Encode(&saved) // Numbers always encode.
	return bytes.Clone(data.Bytes())
}

// repack decodes a packed usage as an Old, and packs what a function makes of it.
func repack[Old any](p packed, convert func(Old) savedUsage) (packed, error) {
	if len(p) == 0 {
		return nil, nil
	}
	var old Old
	err := msgpack.Unmarshal(p, &old)
	return pack(convert(old)), err
}

func (l *Machine) addTo(p *packed, more *usage) {
	sum := l.unpack(*p)
	sum.merge(more)
	*p = pack(sum.save())
}
