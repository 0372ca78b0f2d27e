package identity

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

// Config is what an operator can say about naming and choosing workloads.
type Config struct {
	Include  []string `sep:"none" placeholder:"GLOB" help:"Publish only the workloads that match one of these. A glob is for the name, or starts with name=, tenant=, runtime= or cgroup=. Repeatable."`
	Exclude  []string `sep:"none" placeholder:"GLOB" help:"Leave out the workloads that match, even if they are included. Repeatable."`
	Labels   []string `name:"label" placeholder:"KEY" help:"Publish this label of each container that has it. Repeatable."`
	Runtimes []string `name:"runtime" sep:"none" placeholder:"NAME=PATTERN" help:"Take cgroups that match for workloads, as in ci=jobs/{tenant}/{group}/job-{name}. Repeatable."`

	DockerRoot   string `placeholder:"DIR" help:"Docker's data root, if dockerd has it from its command line."`
	PodmanRoot   string `placeholder:"DIR" help:"Podman's storage, if podman has it from its command line."`
	MesosWorkDir string `placeholder:"DIR" help:"The Mesos agent's work_dir (/var/lib/mesos)."`
}

func parseLabelKeys(given []string) ([]string, error) {
	var keys []string
	for _, key := range given {
		key = strings.TrimSpace(key)
		if key == "" || strings.ContainsAny(key, "=*") || key != schema.CleanName(key) {
			return nil, fmt.Errorf("--label %q: give one label's whole key, without a value, in at most %d bytes", key, schema.MaxNameBytes)
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	if keys = slices.Compact(keys); len(keys) > schema.MaxLabels {
		return nil, fmt.Errorf("--label names %d keys, and the limit is %d", len(keys), schema.MaxLabels)
	}
	return keys, nil
}

// checkFolders does not ask that they exist, as a runtime may start after us.
func (r *Resolver) checkFolders() error {
	for _, folder := range []struct{ flag, path string }{
		{"--docker-root", r.config.DockerRoot}, {"--podman-root", r.config.PodmanRoot}, {"--mesos-work-dir", r.config.MesosWorkDir},
	} {
		if folder.path != "" && !path.IsAbs(folder.path) {
			return fmt.Errorf("%s %q: give the absolute path that it has on the host", folder.flag, folder.path)
		}
	}
	return nil
}
