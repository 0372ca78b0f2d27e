package exposition

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels is the text between a series' braces.
type labels []byte

// with leaves an empty value out, which to Prometheus is the same.
func (l labels) with(name, value string) labels {
	if value == "" {
		return l
	}
	if len(l) > 0 {
		l = append(l, ',')
	}
	l = append(append(l, name...), `="`...)
	return append(append(l, escaper.Replace(value)...), '"')
}

func (l labels) ofContainer(m *schema.Message, publishedTenant string) labels {
	// To cAdvisor, an id is a cgroup's path.
	l = l.with("id", cmp.Or(m.Cgroup, m.ID)).with("name", m.Name).with("image", m.Image).
		with("node", m.Node).with("runtime", m.Runtime).with("tenant", m.Tenant)
	if m.Runtime == "kubernetes" {
		l = l.with("container", m.Name).with("pod", m.Group).with("namespace", publishedTenant)
	}
	for _, label := range m.Labels {
		// a.b and a-b come to one name, and a name given twice fails the whole scrape.
		if name := "container_label_" + strings.Map(nameRune, label.Key); !bytes.Contains(l, []byte(","+name+`="`)) {
			l = l.with(name, label.Value)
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
