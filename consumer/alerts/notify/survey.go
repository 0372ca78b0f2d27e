package notify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/schema"
)

// surveyBatch is the most alerts to ask for at once.
const surveyBatch = 500

// lastWord is the stream's last message about an alert.
type lastWord struct {
	notice
	// signed says that its judge answers questions.
	signed bool
}

// survey finds the strays, and lets each output inherit what another judge has told it.
func (t *takeover) survey(ctx context.Context) error {
	t.mu.Lock()
	t.strays, t.spoken = map[string]*stray{}, map[string]bool{}
	t.mu.Unlock()
	words, err := readLastWords(ctx, t.env.Conn)
	t.mu.Lock()
	defer t.mu.Unlock()
	spoken := t.spoken
	t.spoken = nil
	if err != nil {
		return err
	}
	firing := map[string]notice{}
	onNATS := append(t.neighbours(t.onNATS[0]), t.neighbours(t.onNATS[1])...)
	for fingerprint, word := range words {
		isFiring := word.Alert.State == schema.Firing
		if spoken[fingerprint] || isFiring == t.holds(fingerprint) {
			continue
		}
		if isFiring {
			firing[fingerprint] = word.notice
		}
		if !isFiring || word.signed || isAbandoned(fingerprint, onNATS) {
			t.strays[fingerprint] = &stray{alert: word.Alert}
		}
	}
	for i, s := range t.outputs {
		told := map[string]notice{}
		if i < len(t.onNATS) {
			maps.Copy(told, firing)
		} else {
			told = toldBy(t.neighbours(s), firing)
		}
		s.change(func(l *ledger) { l.inherited = told })
	}
	return nil
}

// readLastWords reads the whole stream of alerts, if there is one.
func readLastWords(ctx context.Context, conn *nats.Conn) (map[string]lastWord, error) {
	js, err := bus.JetStream(conn)
	if err != nil {
		return nil, err
	}
	err = bus.FindOnly().Ensure(ctx, conn)
	if errors.Is(err, bus.ErrNoJetStream) || errors.Is(err, bus.ErrNoStream) {
		return nil, nil
	}
	stream, err := js.Stream(ctx, schema.StreamAlerts)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return nil, err
	}
	reader, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: requestPatience})
	if err != nil {
		return nil, err
	}
	// A server refuses a request for more than its max_request_batch, which it writes into the consumer.
	size := min(surveyBatch, cmp.Or(reader.CachedInfo().Config.MaxRequestBatch, surveyBatch))
	words := map[string]lastWord{}
	for left, read := reader.CachedInfo().NumPending, uint64(0); left > 0; {
		batch, err := reader.FetchNoWait(size)
		if err != nil {
			return nil, err
		}
		before := read
		for m := range batch.Messages() {
			about, err := m.Metadata()
			if err != nil || about.Sequence.Consumer != read+1 {
				return nil, errIncomplete
			}
			left, read = about.NumPending, read+1
			alert, err := schema.UnmarshalAlert(m.Data())
			if err == nil && isSound(alert) {
				had := receipt{At: about.Timestamp, Stream: stream.CachedInfo().Created, Seq: about.Sequence.Stream}
				words[alert.Fingerprint] = lastWord{notice{Alert: alert, Receipt: had}, m.Headers().Get(schema.JudgeHeader) != ""}
			}
		}
		if read == before || ctx.Err() != nil {
			return nil, cmp.Or(ctx.Err(), batch.Error(), errIncomplete)
		}
	}
	return words, nil
}

var errIncomplete = errors.New("the stream of alerts did not arrive whole")

// neighbour is the ledger that another instance in the data folder has for one of our outputs.
type neighbour struct {
	dir    string
	ledger ledger
}

// neighbours leaves out what cannot be read, which at worst has an alert told again.
func (t *takeover) neighbours(s *sender) (found []neighbour) {
	dataDir := filepath.Dir(t.env.Dir)
	entries, _ := os.ReadDir(dataDir)
	for _, entry := range entries {
		other := neighbour{dir: filepath.Join(dataDir, entry.Name())}
		data, err := os.ReadFile(filepath.Join(other.dir, filepath.Base(s.path)))
		if err == nil && other.dir != t.env.Dir && other.ledger.restore(data) == nil {
			found = append(found, other)
		}
	}
	return found
}

// toldBy returns those of the firing alerts that one of the neighbours has delivered.
func toldBy(neighbours []neighbour, firing map[string]notice) map[string]notice {
	told := map[string]notice{}
	for _, other := range neighbours {
		for _, had := range other.ledger.delivered() {
			current, isFiring := firing[had.Alert.Fingerprint]
			if isFiring && current.Alert.FiredUS == had.Alert.FiredUS {
				told[had.Alert.Fingerprint] = had
			}
		}
	}
	return told
}

// isAbandoned is for an alert whose judge cannot be asked: some neighbour must hold it, and none of those may be running.
func isAbandoned(fingerprint string, neighbours []neighbour) (abandoned bool) {
	for _, other := range neighbours {
		if other.ledger.Open[fingerprint].Alert == nil {
			continue
		}
		lock := flock.New(filepath.Join(other.dir, cli.LockName), flock.SetFlag(os.O_RDONLY))
		abandoned, _ = lock.TryRLock() // after an error it counts as running
		_ = lock.Close()
		if !abandoned {
			return false
		}
	}
	return abandoned
}
