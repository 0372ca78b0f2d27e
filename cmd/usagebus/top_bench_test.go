package main

import (
	"bytes"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/platform/broker/brokertest"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/view/fleet/fleettest"
)

// BenchmarkTop runs the built program on a pty, against 10,000 containers that tick
// each second. It is left alone for 30 seconds, and then given each turn's keys.
func BenchmarkTop(b *testing.B) {
	// The stopwatch must not queue behind the broker and the made-up nodes, which share this process.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	server := brokertest.Start(b)
	fleettest.New(10_000).Publish(b, server.URL)
	cmd, terminal := onPty(b, nil, "top", "--server", server.URL)
	frames := make(chan []byte, 1000)
	go func() {
		defer close(frames)
		for buffer := make([]byte, 1<<16); ; {
			n, err := terminal.Read(buffer)
			if err != nil {
				return
			}
			frames <- bytes.Clone(buffer[:n])
		}
	}()
	// answer presses a key, and waits for a character that only its frame draws.
	answer := func(key, mark string) time.Duration {
		for len(frames) > 0 {
			<-frames
		}
		start, deadline := time.Now(), time.After(lab.Patience)
		if _, err := terminal.WriteString(key); err != nil {
			b.Fatal(err)
		}
		for seen := []byte(nil); !bytes.Contains(seen, []byte(mark)); {
			select {
			case frame, open := <-frames:
				if seen = append(seen, frame...); !open {
					b.Fatalf("it ended: %q", seen)
				}
			case <-deadline:
				b.Fatalf("no %s after %q", mark, key)
			}
		}
		return time.Since(start)
	}
	stat := func() procfs.ProcStat {
		process, err := procfs.NewProc(cmd.Process.Pid)
		if err != nil {
			b.Fatal(err)
		}
		stat, err := process.Stat()
		if err != nil {
			b.Fatal(err)
		}
		return stat
	}

	answer("", "●")
	time.Sleep(3 * time.Second)
	before, start := stat(), time.Now()
	time.Sleep(30 * time.Second)
	after, watched := stat(), time.Since(start)
	answer("\f", "10,000") // Ctrl-L draws it all again
	answer("\f", "●")      // so it kept up

	var delays []time.Duration
	for b.Loop() {
		// Reverse twice, open a container and go back, then filter and take that back.
		for _, step := range [][2]string{{"r", "▴"}, {"r", "▾"}, {"\r", "›"}, {"\x7f", "▾"}, {"/ж", "ж"}, {"\x7f\r", "▾"}} {
			time.Sleep(137 * time.Millisecond) // out of step with the ticks
			delays = append(delays, answer(step[0], step[1]))
		}
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((after.CPUTime()-before.CPUTime())/watched.Seconds(), "cores")
	b.ReportMetric(float64(after.ResidentMemory())/(1<<20), "MiB")
	for unit, percentile := range map[string]int{"p50-ms/key": 50, "p99-ms/key": 99, "max-ms/key": 100} {
		b.ReportMetric(delays[(len(delays)-1)*percentile/100].Seconds()*1000, unit)
	}
}
