package outbox

import (
	"encoding/binary"
	"iter"

	"github.com/usagebus/usagebus/schema"
)

// frameHeader is a subject's length in 2 bytes, and its payload's in 4.
const frameHeader = 6

// tick is one tick's messages, encoded, the heartbeat last.
type tick struct {
	// A tick that thinning has made stands for those from first to id.
	first, id uint64

	node     string
	BootID   string
	UptimeUS int64
	TimeUS   int64
	Messages int
	Frames   []byte

	hasEvents bool
}

func (t *tick) add(encoder *schema.Encoder, m *schema.Message) {
	start := len(t.Frames)
	t.Frames = m.AppendSubject(append(t.Frames, make([]byte, frameHeader)...))
	payload := len(t.Frames)
	t.Frames = encoder.Append(t.Frames, m)
	binary.BigEndian.PutUint16(t.Frames[start:], uint16(payload-start-frameHeader))
	binary.BigEndian.PutUint32(t.Frames[start+2:], uint32(len(t.Frames)-payload))

	t.Messages++
	t.hasEvents = t.hasEvents || m.Type == schema.TypeEvent
	t.node, t.BootID, t.UptimeUS, t.TimeUS = m.Node, m.BootID, m.UptimeUS, m.TimeUS
}

// all yields each subject and payload, as far as the frames are whole.
func (t *tick) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(subject, payload []byte) bool) {
		for rest := t.Frames; len(rest) >= frameHeader; {
			payload := frameHeader + int(binary.BigEndian.Uint16(rest))
			end := payload + int(binary.BigEndian.Uint32(rest[2:]))
			if end > len(rest) || !yield(rest[frameHeader:payload], rest[payload:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

func (t *tick) decode() ([]*schema.Message, error) {
	var decoder schema.Decoder
	messages := make([]*schema.Message, 0, t.Messages)
	for _, payload := range t.all() {
		m := new(schema.Message)
		if err := decoder.Decode(payload, m); err != nil {
			return nil, err
		}
		messages = append(messages, m)
	}
	return messages, nil
}
