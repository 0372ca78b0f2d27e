package outbox

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/usagebus/usagebus/internal/platform/stored"
	"github.com/usagebus/usagebus/schema"
)

const (
	// A file is a line of this and the format's version, and then a tick as msgpack in a zstd frame.
	magic        = "usagebus outbox "
	maxTickBytes = 1 << 30
)

var (
	format     stored.Format[savedTick]
	errDamaged = errors.New("the file is damaged, or the disk never took its content")
)

type savedTick struct {
	BootID   string `msgpack:"boot_id"`
	UptimeUS int64  `msgpack:"uptime_us"`
	TimeUS   int64  `msgpack:"time_us"`
	Messages int    `msgpack:"messages"`
	// Frames has each message's subject and payload as they are sent. See [frameHeader].
	Frames []byte `msgpack:"frames"`
}

// The codecs are made at the first outage, as most publishers never need their memory.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxTickBytes))
		return decoder
	})
)

// pack returns the content of a tick's file.
func pack(t *tick) []byte {
	saved := savedTick{BootID: t.BootID, UptimeUS: t.UptimeUS, TimeUS: t.TimeUS, Messages: t.Messages, Frames: t.Frames}
	body, _ := msgpack.Marshal(&saved) // a struct of strings and numbers cannot fail
	return compressor().EncodeAll(body, fmt.Appendf(nil, "%s%d\n", magic, format.Version()))
}

// unpack reads a tick's file. Its error is [errDamaged] or [stored.ErrNewer].
func unpack(data []byte) (*tick, error) {
	line, compressed, _ := bytes.Cut(data, []byte("\n"))
	number, isOurs := bytes.CutPrefix(line, []byte(magic))
	version, err := strconv.Atoi(string(number))
	if !isOurs || err != nil {
		return nil, errDamaged
	}
	// This checks the frame's checksum. What fails it has no body, unless a later version explains that.
	body, err := decompressor().DecodeAll(compressed, nil)
	if err != nil {
		body = nil
	}
	saved, err := format.Decode(version, body)
	if errors.Is(err, stored.ErrNewer) {
		return nil, err
	}
	if err != nil || saved.Messages == 0 {
		return nil, errDamaged
	}
	t := &tick{BootID: saved.BootID, UptimeUS: saved.UptimeUS, TimeUS: saved.TimeUS, Messages: saved.Messages, Frames: saved.Frames}
	for subject := range t.all() {
		t.node, _ = schema.NodeOf(string(subject))
		break
	}
	return t, nil
}
