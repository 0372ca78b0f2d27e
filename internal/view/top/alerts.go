package top

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagebus/usagebus/schema"
)

type alert struct {
	*schema.Alert
	about   target
	subject string // the most particular name among its labels
	trouble trouble
}

var severities = map[string]trouble{"info": information, "critical": critical}

func newAlert(a *schema.Alert) alert {
	labels := a.Labels
	row := alert{
		Alert: a, about: target{labels["tenant"], labels["node"], labels["id"]},
		subject: cmp.Or(labels["name"], labels["id"], labels["tenant"], labels["node"]),
	}
	if a.State == schema.Firing {
		row.trouble = cmp.Or(severities[labels["severity"]], warning)
	}
	return row
}

func (a *alert) details(room area) []string {
	facts := []fact{{"fired", time.UnixMicro(a.FiredUS).Format(time.DateTime)}}
	for _, texts := range [...]map[string]string{a.Annotations, a.Labels} {
		for _, key := range slices.Sorted(maps.Keys(texts)) {
			facts = append(facts, fact{key, texts[key]})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.Values)) {
		facts = append(facts, fact{key, strconv.FormatFloat(a.Values[key], 'g', 6, 64)})
	}
	return flow(facts, room.width)
}

var alertKind = kind[alert]{
	columns: []column[alert]{
		{title: "ALERT", width: 18, text: func(a *alert) string { return a.Alert.Alert }},
		{title: "ABOUT", width: 14, text: func(a *alert) string { return a.subject }},
		{title: "NODE", rank: 3, text: func(a *alert) string { return a.about.node }, redundant: oneNode},
		{title: "SINCE", width: 8, unit: clock, figure: func(a *alert) float64 { return float64(a.TimeUS) / 1e6 }},
		{title: "STATE", rank: 1, text: func(a *alert) string { return string(a.State) }, look: func(a *alert) style { return a.trouble.look() }},
		{title: "SEVERITY", rank: 2, text: func(a *alert) string { return a.Labels["severity"] }},
		{title: "SUMMARY", rank: 4, width: 30, text: func(a *alert) string { return a.Annotations["summary"] }},
	},
	sorted: "since",
	all:    func(s *snapshot) []alert { return s.alerts },
	identity: func(a *alert) target {
		return target{id: a.Fingerprint, node: strconv.FormatInt(a.FiredUS, 10)}
	},
	about: func(a *alert) target { return a.about },
	words: func(dst []string, a *alert) []string {
		return slices.AppendSeq(append(dst, a.Alert.Alert, string(a.State), a.Annotations["summary"]), maps.Values(a.Labels))
	},
	group:   func(a *alert) int { return int(critical - a.trouble) },
	trouble: func(a *alert) trouble { return a.trouble },
	preview: func(a *alert, room area) []string { return titled(a.Alert.Alert, room, a.details) },
}

// firingLine names the worst and newest of what fires, as far as there is room.
func firingLine(s *snapshot, width int) string {
	var firing []*alert
	for i := range s.alerts {
		if s.alerts[i].trouble != calm {
			firing = append(firing, &s.alerts[i])
		}
	}
	slices.SortFunc(firing, func(a, b *alert) int {
		return cmp.Or(cmp.Compare(b.trouble, a.trouble), cmp.Compare(b.FiredUS, a.FiredUS), strings.Compare(a.Fingerprint, b.Fingerprint))
	})
	line := ""
	for i, a := range firing {
		item := a.trouble.look().of("▲ "+shorten(a.Alert.Alert, width/3)) + " " + shorten(a.subject, width/3) + "  "
		more := faint.of("+" + count(float64(len(firing)-i)) + " more")
		if i > 0 && widthOf(line+item)+last(i < len(firing)-1)*widthOf(more) > width {
			return line + more
		}
		line += item
	}
	return line
}
