package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"time"
)

const prometheusAddress = "127.0.0.1:9090"

// measurePrometheus has it scrape the running publisher's series from `usagebus web`, whose cost is not counted.
func (t *trial) measurePrometheus(ctx context.Context) (cost, error) {
	web := t.start("web", t.ours("usagebus", "web")...)
	defer t.stop(web)
	if err := t.wait(ctx, 2*time.Second); err != nil {
		return cost{}, err
	}
	env := t.ours("usagebus", "env")
	exports, err := exec.CommandContext(ctx, env[0], env[1:]...).Output()
	token := regexp.MustCompile(`USAGEBUS_HTTP_TOKEN='?([\w-]+)`).FindSubmatch(exports)
	if token == nil {
		return cost{}, fmt.Errorf("usagebus env gave no token: %w", err)
	}
	if err := os.WriteFile(t.path("token"), token[1], 0o600); err != nil {
		return cost{}, err
	}
	prometheus := t.start("prometheus", "prometheus", "--config.file", t.path("prometheus.yaml"),
		"--storage.tsdb.path", t.path("tsdb"), "--web.listen-address", prometheusAddress)
	defer t.stop(prometheus)
	// It starts to scrape after five seconds.
	costs, err := t.measure(ctx, settle+5*time.Second, consumerDuration, prometheus)
	if err != nil {
		return cost{}, err
	}
	for _, check := range []struct {
		name, query string
		target      target
	}{
		{"series", "scrape_samples_scraped", target{}},
		{"containers scraped each second", "count(count_over_time(container_memory_working_set_bytes[1m]) >= 57)", atLeast(float64(t.containers))},
	} {
		value, err := query(ctx, check.query)
		if err != nil {
			return cost{}, err
		}
		t.hold("Prometheus: "+check.name, value, check.target)
	}
	return costs[0], nil
}

func query(ctx context.Context, expression string) (float64, error) {
	var answer struct {
		Data struct{ Result [2]json.Number }
	}
	if err := getJSON(ctx, "http://"+prometheusAddress+"/api/v1/query?query="+url.QueryEscape("scalar("+expression+")"), &answer); err != nil {
		return 0, fmt.Errorf("%s: %w", expression, err)
	}
	return answer.Data.Result[1].Float64()
}
