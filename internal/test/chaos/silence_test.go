package chaos

import (
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
)

// Until its pings fail, a consumer behind a silent network seems connected and caught up.
func TestASilentNetworkIsNotTakenForSilentNodes(t *testing.T) {
	lab.AnyKernel(t)
	s := embeddedServer(t)
	n, r := s.newNode("node", 1, interval, 1), s.newReader(sharesConsumer)
	n.start()
	r.start()
	r.awaitOutput(time.Now())
	silence := &fault{kind: silenced, target: r.daemon, lasts: 10 * interval}
	silence.run()
	r.awaitOutput(time.Now())
	r.stop()

	live, replayed := parseShares(t, r.path()), parseShares(t, r.replay())
	for us := range replayed {
		if at := time.UnixMicro(us); at.After(silence.began) && at.Before(silence.ended) && live[us] == nil {
			t.Errorf("the tick at %s has no tenants", at.Format(time.StampMilli))
		}
	}
}
