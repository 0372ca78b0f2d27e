package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

// maxHeadlines is how many firing alerts stand above another view.
const maxHeadlines = 3

type alertRow struct {
	Fingerprint string `json:"fingerprint"`
	Alert       string `json:"alert"`
	Severity    string `json:"severity"`
	Summary     string `json:"summary"`
	Fired       int64  `json:"fired"`
	Resolved    int64  `json:"resolved,omitzero"`
	Node        string `json:"node"`
	Tenant      string `json:"tenant"`
	ID          string `json:"id"`
	Name        string `json:"name"`
}

var alertTable = table[*schema.Alert, alertRow]{
	usual: "state",
	columns: map[string]func(*schema.Alert) rank{
		"state": urgency,
		"alert": func(a *schema.Alert) rank { return rank{text: a.Alert} },
		"fired": func(a *schema.Alert) rank { return rank{number: float64(a.FiredUS)} },
	},
	tie: func(a, b *schema.Alert) int {
		return cmp.Or(cmp.Compare(b.TimeUS, a.TimeUS), strings.Compare(a.Fingerprint, b.Fingerprint))
	},
	row: func(a *schema.Alert) alertRow {
		row := alertRow{
			Fingerprint: a.Fingerprint, Alert: a.Alert, Severity: a.Labels["severity"], Fired: a.FiredUS / 1e6,
			Summary: cmp.Or(a.Annotations["summary"], a.Annotations["description"]),
			Node:    a.Labels["node"], Tenant: a.Labels["tenant"], ID: a.Labels["id"], Name: a.Labels["name"],
		}
		if a.State != schema.Firing {
			row.Resolved = a.TimeUS / 1e6
		}
		return row
	},
}

func urgency(a *schema.Alert) rank {
	switch {
	case a.State != schema.Firing:
		return rank{number: 0}
	case a.Labels["severity"] == "critical":
		return rank{number: 2}
	}
	return rank{number: 1}
}

func showAlerts(view *fleet.View, q query) (list[alertRow], error) {
	alerts := slices.DeleteFunc(append(firing(view, q), view.Resolved...), func(a *schema.Alert) bool {
		return !q.matches(a.Alert, string(a.State), a.Annotations["summary"], a.Labels["severity"], a.Labels["node"], a.Labels["tenant"], a.Labels["name"])
	})
	return alertTable.list(alerts, q)
}

// headlines returns the most urgent of the firing alerts within a query.
func headlines(view *fleet.View, q query) []alertRow {
	all, _ := alertTable.list(firing(view, q), query{}) // its usual order exists
	return all.Rows[:min(len(all.Rows), maxHeadlines)]
}

func firing(view *fleet.View, q query) (alerts []*schema.Alert) {
	for _, a := range view.Firing {
		if q.within(a.Labels["node"], a.Labels["tenant"], a.Labels["id"]) {
			alerts = append(alerts, a)
		}
	}
	return alerts
}
