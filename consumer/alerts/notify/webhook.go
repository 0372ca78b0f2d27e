package notify

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

// webhookMessage is version 4 of what Alertmanager posts to a webhook.
type webhookMessage struct {
	Version           string            `json:"version"`
	GroupKey          string            `json:"groupKey"`
	TruncatedAlerts   int               `json:"truncatedAlerts"`
	Status            schema.AlertState `json:"status"`
	Receiver          string            `json:"receiver"`
	GroupLabels       map[string]string `json:"groupLabels"`
	CommonLabels      map[string]string `json:"commonLabels"`
	CommonAnnotations map[string]string `json:"commonAnnotations"`
	ExternalURL       string            `json:"externalURL"`
	Alerts            []webhookAlert    `json:"alerts"`
}

type webhookAlert struct {
	Status schema.AlertState `json:"status"`
	postableAlert
	GeneratorURL string `json:"generatorURL"`
	Fingerprint  string `json:"fingerprint"`
}

// newWebhook makes each alert a group of its own, since receivers take a message's status for its whole group's.
func newWebhook(to *url.URL) target {
	return target{maxBatch: 1, send: func(ctx context.Context, batch []notice) error {
		alert := batch[0].Alert
		p := postableOf(alert)
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(p.Labels)) {
			pairs = append(pairs, fmt.Sprintf("%s=%q", name, p.Labels[name]))
		}
		return post(ctx, to, webhookMessage{
			Version: "4", GroupKey: "{}:{" + strings.Join(pairs, ", ") + "}", Status: alert.State, Receiver: "usagebus",
			GroupLabels: p.Labels, CommonLabels: p.Labels, CommonAnnotations: p.Annotations,
			Alerts: []webhookAlert{{Status: alert.State, postableAlert: p, Fingerprint: alert.Fingerprint}},
		})
	}}
}
