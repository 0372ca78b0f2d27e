package cgroup

import (
	"bytes"
	"hash/crc32"
	"math"

	"github.com/usagebus/usagebus/publisher/internal/kernfile"
	"github.com/usagebus/usagebus/schema"
)

// unlimitedFrom is below v1's "no limit" for every page size, and above any real amount.
const unlimitedFrom = 1 << 62

// parser turns one kind of file into slots.
type parser struct {
	slots []slot
	// parse sets the slots that the text gives. They are clear before.
	parse func(text []byte, into *reading, disks *diskCounter) error
	// subtree marks a count that v1 does not pass up to the parent.
	subtree bool
}

func (p parser) overSubtree() parser {
	p.subtree = true
	return p
}

// key is a name in a file, where its number goes, and what it is multiplied by.
type key struct {
	name  string
	slot  slot
	scale float64
}

func slotsOf(keys []key) (slots []slot) {
	for _, k := range keys {
		slots = append(slots, k.slot)
	}
	return slots
}

// store leaves the slot absent for each way of writing "no limit".
func store(word []byte, s slot, scale float64, into *reading) error {
	n, ok := kernfile.Uint(word)
	switch {
	case ok && scale == nanoseconds:
		into.set(s, float64(n/1000))
	case ok && n < unlimitedFrom:
		into.set(s, math.Round(float64(n)*scale))
	case !ok && string(word) != "max" && string(word) != "-1":
		return kernfile.ErrMalformed
	}
	return nil
}

// single parses a file of one number.
func single(s slot, scale float64) parser {
	return parser{slots: []slot{s}, parse: func(text []byte, into *reading, _ *diskCounter) error {
		word, _ := kernfile.Word(text)
		return store(word, s, scale, into)
	}}
}

// columns parses one line of numbers.
func columns(slots ...slot) parser {
	return parser{slots: slots, parse: func(text []byte, into *reading, _ *diskCounter) error {
		for _, s := range slots {
			var word []byte
			word, text = kernfile.Word(text)
			if err := store(word, s, 1, into); err != nil {
				return err
			}
		}
		return nil
	}}
}

// keyed parses lines of a name and a number. A name that this kernel lacks is no error.
func keyed(keys ...key) parser {
	return parser{slots: slotsOf(keys), parse: func(text []byte, into *reading, _ *diskCounter) (err error) {
		for _, k := range keys {
			if word, found := kernfile.After(text, k.name); found && store(word, k.slot, k.scale, into) != nil {
				err = kernfile.ErrMalformed
			}
		}
		return err
	}}
}

func cpuList(s slot) parser {
	return parser{slots: []slot{s}, parse: func(text []byte, into *reading, _ *diskCounter) error {
		if count, ok := kernfile.CountCPUs(text); ok {
			into.set(s, float64(count))
		} else if len(bytes.TrimSpace(text)) > 0 {
			return kernfile.ErrMalformed
		}
		return nil
	}}
}

// checksum is for a file that matters only in that it changes.
func checksum(s slot) parser {
	return parser{slots: []slot{s}, parse: func(text []byte, into *reading, _ *diskCounter) error {
		into.set(s, float64(crc32.ChecksumIEEE(text)))
		return nil
	}}
}

// pressure parses "some avg10=… total=N", and the same line for "full".
func pressure(some, full schema.Field) parser {
	return parser{slots: []slot{wire(some), wire(full)}, parse: func(text []byte, into *reading, _ *diskCounter) (err error) {
		for len(text) > 0 {
			var line []byte
			line, text = kernfile.Line(text)
			field := some
			if bytes.HasPrefix(line, []byte("full ")) {
				field = full
			}
			total, ok := bytes.CutPrefix(line[bytes.LastIndexByte(line, ' ')+1:], []byte("total="))
			if !ok || store(total, wire(field), 1, into) != nil {
				err = kernfile.ErrMalformed
			}
		}
		return err
	}}
}
