package usagelog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/usagebus/usagebus/schema"
)

// Batch names the records that one node's hour or day is written as. They lie
// together and end with the node's own. The zero value is none.
type Batch [8]byte

// newBatch is the same in a replay, and differs after the state was lost.
func newBatch(heartbeat *schema.Message, opened int64) Batch {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", heartbeat.Node, heartbeat.Run, heartbeat.Seq, opened))
	return Batch(sum[:])
}

func parseBatch(text []byte) (b Batch, ok bool) {
	if len(text) != hex.EncodedLen(len(b)) {
		return b, false
	}
	_, err := hex.Decode(b[:], text)
	return b, err == nil
}

// Head is the start of a window's or a roll-up's record: enough to tell whether the rest is needed.
type Head struct {
	StartUS, EndUS int64
	// The roll-ups that the record is part of, or will be added to.
	DayBatch, HourBatch Batch
}

var headSize = binary.Size(Head{})

func (b *line) head(h Head) {
	b.batch("day_batch", h.DayBatch)
	b.batch("hour_batch", h.HourBatch)
	b.number(float64(h.StartUS), "start_us")
	b.number(float64(h.EndUS), "end_us")
}

func (b *line) batch(key string, batch Batch) {
	if batch != (Batch{}) {
		b.key(key)
		*b = append(hex.AppendEncode(append(*b, '"'), batch[:]), '"')
	}
}

var headStart = []byte(`{"v":` + strconv.Itoa(FormatVersion) + `,"type":"`)

// peeker reads the heads of lines that are spelled as the log writes them. Neighbours mostly have the same.
type peeker struct {
	text []byte
	head Head
}

func (p *peeker) peek(line []byte) (Head, bool) {
	if len(p.text) > 0 && bytes.HasPrefix(line, p.text) {
		return p.head, true
	}
	rest, ok := bytes.CutPrefix(line, headStart)
	upTo := func(next string) (text []byte) {
		if ok {
			text, rest, ok = bytes.Cut(rest, []byte(next))
		}
		return text
	}
	upTo(`","day_batch":"`)
	day, hour, hasHour := bytes.Cut(upTo(`","start_us":`), []byte(`","hour_batch":"`))
	start, startErr := strconv.ParseInt(string(upTo(`,"end_us":`)), 10, 64)
	end, endErr := strconv.ParseInt(string(upTo(`,`)), 10, 64)
	dayBatch, isDay := parseBatch(day)
	hourBatch, isHour := parseBatch(hour)
	if !ok || !isDay || isHour != hasHour || startErr != nil || endErr != nil {
		return Head{}, false
	}
	p.text = append(p.text[:0], line[:len(line)-len(rest)]...)
	p.head = Head{start, end, dayBatch, hourBatch}
	return p.head, true
}
