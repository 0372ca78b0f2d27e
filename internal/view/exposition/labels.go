package exposition

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/usagebus/usagebus/internal/text/promtext"
	"github.com/usagebus/usagebus/internal/view/fleet"
)

func appendContainerLabels(l promtext.Labels, c *fleet.Container) promtext.Labels {
	m := &c.Sample
	// To cAdvisor, an id is a cgroup's path.
	l = l.With("id", cmp.Or(m.Cgroup, m.ID)).With("name", m.Name).With("image", m.Image).
		With("node", m.Node).With("runtime", m.Runtime).With("tenant", m.Tenant)
	if m.Runtime == "kubernetes" {
		l = l.With("container", m.Name).With("pod", m.Group).With("namespace", c.PublishedTenant)
	}
	for _, label := range m.Labels {
		// a.b and a-b come to one name, and a name given twice fails the whole scrape.
		if name := "container_label_" + strings.Map(nameRune, label.Key); !bytes.Contains(l, []byte(","+name+`="`)) {
			l = l.With(name, label.Value)
		}
	}
	return l
}

func nameRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
