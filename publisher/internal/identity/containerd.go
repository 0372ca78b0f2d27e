package identity

import "cmp"

// tasks has a folder for each namespace, and in it a bundle for each running container.
var tasks = at("run/containerd/io.containerd.runtime.v2.task")

// bundle is an OCI config.json.
type bundle struct{ Annotations map[string]string }

// hasBundle can be asked of a new cgroup, as containerd makes the bundle first.
func (r *Resolver) hasBundle(c captures) bool {
	v, ok := r.rootfs.stat(tasks.join(c.tenant, c.name))
	return ok && v.isDir && c.tenant != "moby" // which is Docker's
}

func (r *Resolver) describeContainerd(s subject) bool {
	namespaces := r.listings.get(r.rootfs, tasks, version.list).value
	if !isLongID(s.key) { // such a name is unique only in the namespace of its path
		namespaces = []string{s.Workload.Tenant}
	}
	for _, namespace := range namespaces {
		if !r.hasBundle(captures{tenant: namespace, name: s.key}) {
			continue
		}
		spec, _, ok := readJSON[bundle](r.rootfs, tasks.join(namespace, s.key, "config.json"))
		w, notes := s.w, spec.Annotations
		w.Runtime, w.Tenant, w.Name = "containerd", namespace, cmp.Or(notes["nerdctl/name"], w.Name)
		w.Group, w.Image, w.Labels = notes[composeProject], notes["io.containerd.image.name"], r.chosenLabels(notes)
		return ok
	}
	return false
}
