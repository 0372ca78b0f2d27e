package cgroup

import (
	"bytes"

	"github.com/usagebus/usagebus/publisher/internal/blockdev"
	"github.com/usagebus/usagebus/publisher/internal/kernfile"
)

const (
	maxDeviceKeys = 8
	maxDevices    = 4096
)

// diskCounter adds up a file's devices, with stacked ones counted once.
type diskCounter struct {
	devices *blockdev.Table
	rows    []deviceRow
}

type deviceRow struct {
	number []byte // borrowed from the file's text
	counts [maxDeviceKeys]uint64
}

// perDevice parses v1's "8:0 Read 512" and v2's "8:0 rbytes=512 wbytes=0".
func perDevice(keys ...key) parser {
	return parser{keys, func(text []byte, into *reading, d *diskCounter) (err error) {
		d.rows = d.rows[:0]
		for len(text) > 0 && len(d.rows) < maxDevices {
			var line []byte
			line, text = kernfile.Line(text)
			if !d.addLine(line, keys) {
				err = kernfile.ErrMalformed
			}
		}
		var total [maxDeviceKeys]uint64
		for i := range d.rows {
			if row := &d.rows[i]; !d.repeatsLower(row) {
				for k := range keys {
					total[k] += row.counts[k]
				}
			}
		}
		for k := 0; k < len(keys) && len(d.rows) > 0; k++ {
			into.set(keys[k].slot, float64(total[k]))
		}
		return err
	}}
}

func (d *diskCounter) addLine(line []byte, keys []key) bool {
	var device []byte
	for {
		var word []byte
		word, line = kernfile.Word(line)
		if len(word) == 0 {
			return true
		}
		// A device with no figures may share the line of the next, which the figures belong to.
		if bytes.IndexByte(word, ':') > 0 {
			device = word
			continue
		}
		name, value, isV2 := bytes.Cut(word, []byte("="))
		k := indexOfKey(keys, name)
		if k < 0 {
			continue
		}
		if !isV2 {
			value, line = kernfile.Word(line)
		}
		count, ok := kernfile.Uint(value)
		if !ok || device == nil {
			return false
		}
		if len(d.rows) == 0 || !bytes.Equal(d.rows[len(d.rows)-1].number, device) {
			d.rows = append(d.rows, deviceRow{number: device})
		}
		d.rows[len(d.rows)-1].counts[k] = count
	}
}

// repeatsLower reports whether the file also counts a device beneath the row's.
func (d *diskCounter) repeatsLower(row *deviceRow) bool {
	if len(d.rows) == 1 {
		return false
	}
	for _, lower := range d.devices.Lower(row.number) {
		for i := range d.rows {
			other := &d.rows[i]
			// A partial capture may not say which device is beneath: then it is any unstacked one.
			isBeneath := string(other.number) == lower || lower == "" && len(d.devices.Lower(other.number)) == 0
			if isBeneath && other.counts != [maxDeviceKeys]uint64{} {
				return true
			}
		}
	}
	return false
}
