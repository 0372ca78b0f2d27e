package identity

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// maxSettingsBytes bounds storage.conf, whose parser recurses.
const maxSettingsBytes = 64 << 10

type podmanContainer struct{ name, metadata string }

func (r *Resolver) describePodman(s subject) bool {
	for _, storage := range r.podmanStorage(s.user) {
		for _, driver := range r.listings.get(r.rootfs, storage, listDrivers).value {
			for _, file := range [...]string{"containers.json", "volatile-containers.json"} {
				index := r.podman.get(r.rootfs, storage.join(driver, file), parsePodmanContainers)
				container, ok := index.value[s.key]
				if !ok {
					continue
				}
				var metadata struct {
					Image string `json:"image-name"`
				}
				_ = json.Unmarshal([]byte(container.metadata), &metadata) // one run from a folder has no image
				// Labels are in Podman's database, whose lock we must not take. Annotations stand in.
				spec, _, _ := readJSON[bundle](r.rootfs, storage.join(driver, s.key, "userdata/config.json"))
				s.source = index.version
				// A pod without an infra container has no cgroup to show in the path.
				s.w.Group = cmp.Or(s.w.Group, shorten(spec.Annotations["io.kubernetes.cri-o.SandboxID"]))
				r.describeComposed(s, container.name, metadata.Image, spec.Annotations)
				return true
			}
		}
	}
	return false
}

// podmanStorage returns the graph root, and the run root, which has the containers of a transient store.
func (r *Resolver) podmanStorage(user int) []place {
	settings, graph, run := at("etc/containers/storage.conf"), at("var/lib/containers/storage"), at("run/containers/storage")
	home := at("root")
	if user != 0 {
		var ok bool
		home, ok = r.home(user)
		if !ok {
			return nil
		}
		settings, graph = home.join(".config/containers/storage.conf"), home.join(".local/share/containers/storage")
		run = home.moveTo("/run/user").join(strconv.Itoa(user), "containers")
	} else if r.config.PodmanRoot != "" {
		return []place{at(r.config.PodmanRoot), run}
	}
	if moved := r.dataRoots.get(r.rootfs, settings, parseStorageConf).value; moved != "" {
		uid := strconv.Itoa(user)
		graph = graph.moveTo(strings.NewReplacer("$HOME", home.path, "${HOME}", home.path, "$UID", uid, "${UID}", uid).Replace(moved))
	}
	return []place{graph, run}
}

func parseStorageConf(v version) string {
	var settings struct{ Storage struct{ Graphroot string } }
	if text := v.read(); len(text) <= maxSettingsBytes {
		_ = toml.Unmarshal(text, &settings) // Podman does not run on a broken file
	}
	return settings.Storage.Graphroot
}

func listDrivers(storage version) (folders []string) {
	const maxDrivers = 4
	for _, name := range storage.list() {
		if strings.HasSuffix(name, "-containers") && len(folders) < maxDrivers {
			folders = append(folders, name)
		}
	}
	return folders
}

func parsePodmanContainers(v version) map[string]podmanContainer {
	var listed []struct {
		ID, Metadata string
		Names        [1]string
	}
	_ = json.Unmarshal(v.read(), &listed) // what is not found is looked for again
	containers := map[string]podmanContainer{}
	for _, c := range listed {
		containers[c.ID] = podmanContainer{name: cmp.Or(c.Names[0], shorten(c.ID)), metadata: c.Metadata}
	}
	return containers
}
