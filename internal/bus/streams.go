package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/schema"
)

// ErrNoJetStream means that the server, or the account, keeps no streams.
var ErrNoJetStream = errors.New("the server has no JetStream")

var streams = []jetstream.StreamConfig{
	{Name: schema.StreamUsage, Subjects: []string{schema.NodeSubjects}, MaxAge: 24 * time.Hour, MaxBytes: 2 << 30, AllowBatchPublish: true},
	{Name: schema.StreamAlerts, Subjects: []string{schema.AlertSubjects}, MaxAge: 30 * 24 * time.Hour, MaxBytes: 64 << 20},
}

// Streams is the settings of the streams that a program makes. The zero value has the defaults.
type Streams struct{}

// Ensure makes the streams that are missing, and never changes one that
// exists. The connection must be up.
func (Streams) Ensure(ctx context.Context, conn *nats.Conn) error {
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	for _, config := range streams {
		_, err := js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = js.CreateStream(ctx, config)
		}
		switch {
		case err == nil, errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled),
			errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
			return ErrNoJetStream
		default:
			return fmt.Errorf("cannot find or make the stream %s: %w", config.Name, err)
		}
	}
	return nil
}
