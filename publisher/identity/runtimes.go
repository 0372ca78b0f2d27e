package identity

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

type runtime struct {
	name string
	kind Kind
	// match looks at a path's components, and returns the runtime's word for the workload.
	match    func(parts []string) (key string, ok bool)
	describe func(r *Resolver, key string, w *schema.Workload) (complete bool)
}

// runtimes are tried in order.
var runtimes = []runtime{
	{"docker", Container, matchDocker, (*Resolver).describeDocker},
	{"user", Enclosing, matchUser, (*Resolver).describeUser},
	{"systemd", Enclosing, matchUnit, func(_ *Resolver, _ string, w *schema.Workload) bool {
		w.Tenant = "system"
		return true
	}},
}

func between(text, prefix, suffix string) (string, bool) {
	text, hasPrefix := strings.CutPrefix(text, prefix)
	text, hasSuffix := strings.CutSuffix(text, suffix)
	return text, hasPrefix && hasSuffix
}

func matchDocker(parts []string) (string, bool) {
	last := parts[len(parts)-1]
	if id, ok := between(last, "docker-", ".scope"); ok {
		return id, isLongID(id)
	}
	return last, isLongID(last) && (slices.Contains(parts, "docker") || slices.Contains(parts, "ecs"))
}

func matchUser(parts []string) (string, bool) {
	uid, ok := between(parts[len(parts)-1], "user-", ".slice")
	return "user-" + uid, ok && uid != "" && strings.Trim(uid, "0123456789") == ""
}

func matchUnit(parts []string) (string, bool) {
	unit := parts[len(parts)-1]
	return unit, strings.HasSuffix(unit, ".service") || strings.HasSuffix(unit, ".scope")
}

func (r *Resolver) describeDocker(id string, w *schema.Workload) bool {
	var config struct {
		Name   string
		Config struct {
			Image  string
			Labels struct {
				Project string `json:"com.docker.compose.project"`
			}
		}
	}
	text, err := os.ReadFile(r.path("var/lib/docker/containers", id, "config.v2.json"))
	if err != nil || json.Unmarshal(text, &config) != nil {
		return false
	}
	w.Name, w.Image = cmp.Or(strings.TrimPrefix(config.Name, "/"), w.Name), config.Config.Image
	w.Tenant = cmp.Or(config.Config.Labels.Project, w.Name)
	return true
}

func (r *Resolver) describeUser(slice string, w *schema.Workload) bool {
	w.Tenant = strings.TrimPrefix(slice, "user-")
	passwd, _ := os.ReadFile(r.path("etc/passwd"))
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == w.Tenant {
			w.Tenant = fields[0]
			return true
		}
	}
	return false
}
