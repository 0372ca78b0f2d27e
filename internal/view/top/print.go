package top

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/text/table"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/internal/view/viewmodel"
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
	firstTick := int64(-1)
	var ready, behind bool
	var spent time.Duration // until it had caught up
	for start := time.Now(); time.Since(start) < patience+spent; {
		source.Fleet.Read(func(v *fleet.View) {
			behind = v.CatchingUp
			if behind || !v.Shares.Live || v.Shares.Nodes == 0 {
				return
			}
			if firstTick < 0 {
				firstTick = v.Shares.Tick
			}
			ready = v.Shares.Tick > firstTick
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
	case firstTick >= 0:
		return nil
	}
	return fmt.Errorf("no node published within %v: start usagebus-publisher, or give a longer --wait", patience)
}

func (m *model) print(out io.Writer) error {
	// The table is made in memory, as the feed waits while the view is lent, and the reader may be slow.
	var text strings.Builder
	m.source.Fleet.Read(func(v *fleet.View) {
		m.take(v)
		var plain table.Table[*viewmodel.Row]
		for _, c := range m.page().usualColumns() {
			if c.Trend == nil {
				plain.Columns = append(plain.Columns, plainColumn(c))
			}
		}
		_ = plain.Write(&text, m.page().Rows(m.page().Len())) // a builder does not fail
	})
	_, err := io.WriteString(out, text.String())
	return err
}

// plainColumn has no style and no empty cell.
func plainColumn(c *viewmodel.Column) table.Column[*viewmodel.Row] {
	column := table.Column[*viewmodel.Row]{Title: c.Title}
	if c.Text != nil {
		column.Text = func(row *viewmodel.Row) string { return cmp.Or(textOf(c, row), "-") }
	} else {
		column.Figure = func(dst []byte, row *viewmodel.Row) []byte { return append(dst, format(c.Unit, c.Figure(row))...) }
	}
	return column
}
