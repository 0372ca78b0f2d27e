package doctor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/tool/refstat"
	"github.com/usagebus/usagebus/publisher"
	"github.com/usagebus/usagebus/schema"
)

// survey is what a real sampler found, and what that took.
type survey struct {
	rootfs   string
	mount    refstat.Mount
	captured bool

	node       schema.Values
	workloads  []*schema.Message // most memory first
	complaints []complaint

	descriptors, watches int
}

// complaint is a line of the sampler's log.
type complaint struct{ Msg, File, In, Error string }

func takeSurvey(config publisher.Config) (*survey, error) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))

	// With no state folder, a publisher that is running is not disturbed.
	sampler, err := publisher.NewSampler(config, "")
	if err != nil {
		return nil, err
	}
	s := &survey{rootfs: config.Rootfs, mount: refstat.Under(config.Rootfs), captured: publisher.IsCaptured(config.Rootfs)}
	for m := range sampler.Tick(time.Now()) {
		switch m.Type {
		case schema.TypeNode:
			s.node = m.Values
		case schema.TypeContainer:
			s.workloads = append(s.workloads, new(*m))
		}
	}
	slices.SortFunc(s.workloads, func(a, b *schema.Message) int {
		return cmp.Or(cmp.Compare(b.Values.OrZero(schema.MemUsageBytes), a.Values.OrZero(schema.MemUsageBytes)), cmp.Compare(a.ID, b.ID))
	})
	s.countHeld()
	if err := sampler.Close(); err != nil {
		return nil, err
	}
	for lines := json.NewDecoder(&log); ; {
		var c complaint
		if lines.Decode(&c) != nil {
			return s, nil
		}
		s.complaints = append(s.complaints, c)
	}
}

func (s *survey) countHeld() {
	open, _ := filepath.Glob("/proc/self/fdinfo/*")
	s.descriptors = len(open)
	for _, file := range open {
		text, _ := os.ReadFile(file)
		s.watches += bytes.Count(text, []byte("inotify wd:"))
	}
}

func (s *survey) those(match func(*schema.Message) bool) []*schema.Message {
	return slices.DeleteFunc(slices.Clone(s.workloads), func(w *schema.Message) bool { return !match(w) })
}

func hasCgroup(w *schema.Message) bool { return w.Source != "procfs" }

// choose returns nil only if no workload was asked for and there is none.
func (s *survey) choose(wanted string) (*schema.Message, error) {
	if wanted == "" {
		if len(s.workloads) == 0 {
			return nil, nil
		}
		return s.workloads[0], nil
	}
	for _, match := range []func(*schema.Message) bool{
		func(w *schema.Message) bool { return w.ID == wanted || len(wanted) == 64 && w.ID == wanted[:12] },
		func(w *schema.Message) bool { return w.Name == schema.CleanName(wanted) },
		func(w *schema.Message) bool {
			return hasCgroup(w) && w.Cgroup == schema.CleanPath(path.Join("/", strings.TrimPrefix(wanted, "/sys/fs/cgroup/")))
		},
	} {
		switch found := s.those(match); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return nil, fmt.Errorf("%d workloads are called %q: give an id, such as %q or %q", len(found), wanted, found[0].ID, found[1].ID)
		}
	}
	return nil, fmt.Errorf("no workload has the id, name or cgroup %q: `usagebus-publisher --once` lists them", wanted)
}
