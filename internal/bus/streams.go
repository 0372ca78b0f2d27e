package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/internal/size"
	"github.com/usagebus/usagebus/schema"
)

var (
	// ErrNoJetStream means that the server, or the account, keeps no streams.
	ErrNoJetStream = errors.New("the server has no JetStream")
	// ErrNoStream means that a stream is missing, and is not this program's to make.
	ErrNoStream = errors.New("it does not exist yet")
	// ErrNotAllowed means that the user's permissions leave the streams to another program.
	ErrNotAllowed = errors.New("this user's permissions do not allow it")
	// ErrUnfit means that a stream exists with settings under which it cannot work.
	ErrUnfit = errors.New("mend it with `nats stream edit`, or delete it and a new one is made")
)

const (
	// apiPatience bounds a request, which a cluster without a leader may never answer.
	apiPatience = 3 * time.Second
	// batchAPILevel is that of server 2.14. Some before it refuse a setting that they do not know.
	batchAPILevel = 4

	errCodeNotClustered jetstream.ErrorCode = 10074
)

// Streams is the settings of the streams that a program makes. The zero value has the defaults.
type Streams struct {
	MaxAge   time.Duration `name:"stream-max-age" placeholder:"DURATION" help:"How long a new USAGE stream keeps samples (24h)."`
	MaxSize  size.Bytes    `name:"stream-max-size" placeholder:"SIZE" help:"How much a new USAGE stream keeps (2GiB: under an hour of 1,000 containers)."`
	Replicas int           `name:"stream-replicas" placeholder:"N" help:"Copies of a new stream (3 on a cluster, otherwise 1)."`
	Compress bool          `name:"stream-compress" help:"Compress a new USAGE stream on disk; its limit counts bytes before that. Needs nats-server 2.10."`

	findOnly bool
}

// FindOnly returns the settings of a viewer, which makes no stream: one with its defaults would stay for good.
func FindOnly() Streams { return Streams{findOnly: true} }

// Validate refuses settings that no stream could work with.
func (s Streams) Validate() error {
	switch {
	case s.MaxAge != 0 && s.MaxAge < time.Second:
		return errors.New("--stream-max-age must be at least 1s")
	case s.MaxSize != 0 && s.MaxSize < 1<<20:
		return errors.New("--stream-max-size must be at least 1MiB")
	case s.Replicas < 0 || s.Replicas > 5:
		return errors.New("--stream-replicas must be from 1 to 5")
	}
	return nil
}

// Ensure makes the streams that are missing. It checks those that exist, and
// never changes them. The connection must be up. An error that is none of this
// package's, such as that of a cluster without a leader, may pass.
func (s Streams) Ensure(ctx context.Context, conn *nats.Conn) error {
	if err := s.Validate(); err != nil {
		return err
	}
	js, err := JetStream(conn)
	if err != nil {
		return err
	}
	usage := jetstream.StreamConfig{
		Name: schema.StreamUsage, Subjects: []string{schema.NodeSubjects},
		MaxAge: cmp.Or(s.MaxAge, 24*time.Hour), MaxBytes: int64(cmp.Or(s.MaxSize, 2<<30)),
	}
	if s.Compress {
		usage.Compression = jetstream.S2Compression
	}
	_, level := conn.ConnectedServerJetStream()
	usage.AllowBatchPublish = level >= batchAPILevel
	if err := s.ensure(ctx, js, usage); err != nil {
		return err
	}
	return Streams{Replicas: s.Replicas, findOnly: s.findOnly}.ensure(ctx, js, jetstream.StreamConfig{
		Name: schema.StreamAlerts, Subjects: []string{schema.AlertSubjects}, MaxAge: 30 * 24 * time.Hour, MaxBytes: 64 << 20,
	})
}

func (s Streams) ensure(ctx context.Context, js jetstream.JetStream, want jetstream.StreamConfig) error {
	find := func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, want.Name) }
	stream, err := ask(ctx, js.Conn(), find)
	if err != nil && lacksJetStream(ctx, js, err) {
		return ErrNoJetStream
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) && s.findOnly {
		return fmt.Errorf("cannot read the stream %s: %w; a publisher or a consumer makes it", want.Name, ErrNoStream)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = ask(ctx, js.Conn(), func(ctx context.Context) (jetstream.Stream, error) { return s.create(ctx, js, want) })
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		stream, err = ask(ctx, js.Conn(), find)
	}
	if err != nil {
		return fmt.Errorf("cannot find or make the stream %s: %w", want.Name, err)
	}
	return s.check(stream.CachedInfo(), want.Subjects[0])
}

func (s Streams) create(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	// Only the server knows whether its JetStream is clustered.
	config.Replicas = cmp.Or(s.Replicas, 3)
	stream, err := js.CreateStream(ctx, config)
	var refusal *jetstream.APIError
	if s.Replicas == 0 && errors.As(err, &refusal) && refusal.ErrorCode == errCodeNotClustered {
		config.Replicas = 1
		stream, err = js.CreateStream(ctx, config)
	}
	if errors.As(err, &refusal) {
		err = fmt.Errorf("with --stream-replicas=%d and a limit of %v: %w", config.Replicas, size.Bytes(config.MaxBytes), err)
	}
	return stream, err
}

// lacksJetStream reports whether a failed request proves that there is none. A
// wrong yes loses ticks, since the publisher then waits for no confirmation.
func lacksJetStream(ctx context.Context, js jetstream.JetStream, err error) bool {
	conn := js.Conn()
	if Domain(conn) != "" {
		return false // the user says that there is one, so it is only out of reach
	}
	unanswered := errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled)
	if has, _ := conn.ConnectedServerJetStream(); !has && conn.IsConnected() && (unanswered || errors.Is(err, ErrNotAllowed)) {
		return true
	}
	if !unanswered && !errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return false
	}
	// A server that is shutting down disowns its accounts first, so the answer has to last.
	time.Sleep(250 * time.Millisecond)
	_, err = ask(ctx, conn, js.AccountInfo)
	return errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
}

// ask makes a request, and ends it as soon as it is denied. A denial is no reply: it shows only as the connection's last error.
func ask[Reply any](ctx context.Context, conn *nats.Conn, request func(context.Context) (Reply, error)) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, apiPatience)
	defer cancel()
	ctx, deny := context.WithCancelCause(ctx)
	defer deny(nil)
	earlier := conn.LastError()
	go func() {
		for ctx.Err() == nil {
			if err := conn.LastError(); !errors.Is(err, earlier) && isDenied(err, "$JS.API.") {
				deny(ErrNotAllowed)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
	reply, err := request(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrNotAllowed) {
		err = ErrNotAllowed
	}
	return reply, err
}

func isDenied(err error, subjectPrefix string) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), `"`+subjectPrefix)
}
