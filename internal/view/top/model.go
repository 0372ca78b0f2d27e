package top

import (
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/usagebus/usagebus/internal/view/fleet"
)

const (
	pollEvery = 200 * time.Millisecond
	// maxStill is the longest between two refreshes. It lets a tick of shares come first.
	maxStill = 1200 * time.Millisecond
)

// model is the state of the screen.
type model struct {
	source Source
	// stacks has, for each tab, the pages that were opened in it.
	stacks        [len(tabs)][]*page
	tab           int
	width, height int
	zoom          int64
	snapshot      snapshot
	health        health

	typing, paused, helping bool
	helpOffset              int
}

// refreshMsg says that there is something new to show, at this time.
type refreshMsg time.Time

func newModel(source Source, options Options) (*model, error) {
	m := &model{source: source, width: 80, height: 24, zoom: 1, tab: tabNamed(options.View)}
	for tab := range m.stacks {
		m.stacks[tab] = []*page{newPage(tab, target{})}
	}
	p := m.page()
	p.filter = options.Filter
	return m, p.sortBy(&p.query, options.Sort)
}

func (m *model) page() *page { return m.stacks[m.tab][len(m.stacks[m.tab])-1] }

// Init implements [tea.Model].
func (m *model) Init() tea.Cmd { return func() tea.Msg { return refreshMsg(time.Now()) } }

// Update implements [tea.Model].
func (m *model) Update(msg tea.Msg) (_ tea.Model, cmd tea.Cmd) {
	m.source.Fleet.Read(func(v *fleet.View) {
		switch msg := msg.(type) {
		case refreshMsg:
			m.refresh(v, time.Time(msg))
			cmd = m.awaitChange(v.Shares.Tick)
		case tea.WindowSizeMsg:
			m.width, m.height = msg.Width, msg.Height
			m.reload()
		case tea.KeyPressMsg:
			cmd = m.press(msg, v)
		case tea.PasteMsg:
			if m.typing {
				m.setFilter(m.page().filter + msg.Content)
			}
		case tea.MouseClickMsg:
			m.click(msg.Mouse())
		case tea.MouseWheelMsg:
			m.wheel(msg.Mouse())
		}
	})
	return m, cmd
}

// awaitChange waits for a tick of shares, which closes when every node has been heard.
func (m *model) awaitChange(tick int64) tea.Cmd {
	source, connected := m.source, m.health.connected
	return func() tea.Msg {
		for changed, start := false, time.Now(); !changed && time.Since(start) < maxStill; {
			time.Sleep(pollEvery)
			source.Fleet.Read(func(v *fleet.View) { changed = v.Shares.Tick != tick })
			changed = changed || source.Connected() != connected
		}
		return refreshMsg(time.Now())
	}
}

func (m *model) refresh(v *fleet.View, now time.Time) {
	m.health.observe(v, m.source.Connected(), now)
	if !m.paused {
		m.snapshot.take(v, m.source.SharesInterval)
		m.reload()
	}
}

func (m *model) reload() {
	rows, _ := m.split()
	m.page().reload(&m.snapshot, m.width, rows)
}

// requery shows the top of a list whose order or filter has changed.
func (m *model) requery() {
	m.page().rewind()
	m.reload()
}

func (m *model) show(tab int) {
	m.tab, m.typing = (tab+len(tabs))%len(tabs), false
	m.reload()
}

// open drills down from the row under the cursor.
func (m *model) open() {
	from := m.page()
	if from.isDetail() || from.len() == 0 {
		return
	}
	from.moveTo(from.cursor)
	about := from.about(from.cursor)
	if about == (target{}) {
		return
	}
	p := newPage(containersTab, about)
	switch c := m.snapshot.container(about); {
	case c != nil:
		p.title = c.name
	case about.id != "":
		p.title = about.id
	case about.tenant != "":
		p.title = about.tenant
	default:
		p.title = about.node
	}
	m.stacks[m.tab] = append(m.stacks[m.tab], p)
	m.reload()
}

// back clears the filter or, with none, closes the page.
func (m *model) back() {
	if stack := m.stacks[m.tab]; m.page().filter != "" {
		m.setFilter("")
	} else if len(stack) > 1 {
		m.stacks[m.tab] = stack[:len(stack)-1]
		m.reload()
	}
}

func (m *model) togglePause(v *fleet.View) {
	// Samples move on between refreshes, so a pause starts from a snapshot of its own.
	m.snapshot.take(v, m.source.SharesInterval)
	if m.paused = !m.paused; m.paused {
		m.snapshot.freeze()
	}
	m.reload()
}
