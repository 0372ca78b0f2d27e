package top

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/internal/view/fleet"
)

// maxCatchUp is the time, beyond the user's patience, that reading the stream's past may take.
const maxCatchUp = time.Minute

// Print writes one table, with every row and column and whole names, once the
// fleet is up to date. If that takes longer than patience, it says why.
func Print(ctx context.Context, out io.Writer, source Source, options Options, patience time.Duration) error {
	m, err := newModel(source, options)
	if err != nil {
		return err
	}
	if err := awaitLive(ctx, source, patience); err != nil {
		return err
	}
	return m.print(out)
}

// awaitLive waits for a second live tick of shares: the first may still be from the stream's past.
func awaitLive(ctx context.Context, source Source, patience time.Duration) error {
	first, ready, behind := int64(-1), false, false
	var spent time.Duration // until it had caught up
	for start := time.Now(); time.Since(start) < patience+spent; {
		source.Fleet.Read(func(v *fleet.View) {
			if behind = v.CatchingUp; !behind && v.Shares.Live && v.Shares.Nodes > 0 {
				if ready = first >= 0 && v.Shares.Tick > first; first < 0 {
					first = v.Shares.Tick
				}
			}
		})
		if ready {
			return nil
		}
		if behind {
			spent = min(time.Since(start), maxCatchUp)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
	switch {
	case !source.Connected():
		return errors.New("the broker is out of reach: start `usagebus up`, or name one with --server")
	case behind:
		return errors.New("this machine cannot keep up with the stream: narrow it with --nodes")
	case first >= 0:
		return nil
	}
	return fmt.Errorf("no node published within %v: start usagebus-publisher, or give a longer --wait", patience)
}

func (m *model) print(out io.Writer) error {
	p := m.page()
	m.source.Fleet.Read(func(v *fleet.View) {
		m.snapshot.take(v, m.source.SharesInterval)
		p.load(&m.snapshot, p.query)
	})
	rows, rightAligned := p.cells()
	widths := make([]int, len(rightAligned))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], widthOf(cell))
		}
	}
	buffer := bufio.NewWriter(out)
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = padRight(cell, widths[i]); rightAligned[i] {
				row[i] = padLeft(cell, widths[i])
			}
		}
		_, _ = buffer.WriteString(strings.TrimRight(strings.Join(row, "  "), " ") + "\n") // Flush has the error
	}
	return buffer.Flush()
}

// cells returns the titles, and then each row, with no style and no empty cell.
func (t *table[Row]) cells() (rows [][]string, rightAligned []bool) {
	rows = make([][]string, 1+len(t.rows))
	for _, c := range t.kind.columns {
		if c.trend != nil {
			continue
		}
		rows[0], rightAligned = append(rows[0], c.title), append(rightAligned, c.figure != nil)
		for i, row := range t.rows {
			if c.figure != nil {
				rows[i+1] = append(rows[i+1], c.unit.of(c.figure(row)))
			} else {
				rows[i+1] = append(rows[i+1], cmp.Or(plain.Terminal(c.text(row)), "-"))
			}
		}
	}
	return rows, rightAligned
}
