// Package identity turns a cgroup's path, and the files that its runtime
// keeps, into an id, a name and a tenant.
package identity

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

// Kind says what a cgroup is.
type Kind uint8

// The kinds of cgroup.
const (
	Plain     Kind = iota // no workload, but there may be some below it
	Container             // one workload, whatever it makes below itself
	Enclosing             // a unit or user slice: a workload, less the containers below it
)

// Match is what a path alone says.
type Match struct {
	Kind Kind
	// Workload has ID, Runtime and Cgroup, and a Name and Tenant to use until better ones are found.
	Workload schema.Workload
	// OwnsCPUs says that the cgroup's cpuset is the job's allocation.
	OwnsCPUs bool

	runtime *runtime
	key     string // the runtime's own word for the workload
}

// Resolver identifies the workloads of one machine. It serves one goroutine at a time.
type Resolver struct {
	rootfs           string
	include, exclude []glob
}

// New returns the resolver of the machine under rootfs.
func New(rootfs string, config Config) (r *Resolver, err error) {
	r = &Resolver{rootfs: rootfs}
	if r.include, err = parseGlobs("--include", config.Include); err != nil {
		return nil, err
	}
	if r.exclude, err = parseGlobs("--exclude", config.Exclude); err != nil {
		return nil, err
	}
	return r, nil
}

// UserName returns a user's name, or the uid in digits if etc/passwd lacks it.
func (r *Resolver) UserName(uid int) string {
	var w schema.Workload
	r.describeUser(strconv.Itoa(uid), &w)
	return w.Tenant
}

// UserName is [Resolver.UserName] for a caller that has no resolver.
func UserName(rootfs string, uid int) string { return (&Resolver{rootfs: rootfs}).UserName(uid) }

// Match classifies a path, such as "docker/<id>", none of whose ancestors is a
// [Container]. If one of them is [Enclosing], enclosed is true.
func (r *Resolver) Match(path string, enclosed bool) Match {
	parts := strings.Split(path, "/")
	for i := range runtimes {
		rt := &runtimes[i]
		if enclosed && rt.kind == Enclosing {
			continue
		}
		if key, ok := rt.match(parts); ok {
			w := schema.Workload{Runtime: rt.name, Cgroup: schema.CleanPath("/" + path), ID: HashedID(key, "/"+path), Name: key}
			if isLongID(key) {
				w.ID, w.Name = key[:12], key[:12]
			}
			w.Name = schema.CleanName(w.Name)
			w.Tenant = w.Name
			return Match{Kind: rt.kind, Workload: w, runtime: rt, key: key}
		}
	}
	return Match{}
}

// Describe improves w with what the runtime's files say, and reports whether
// there is nothing more to learn. pids lists the workload's processes.
func (r *Resolver) Describe(m *Match, w *schema.Workload, _ func() []int) (complete bool) {
	complete = m.runtime.describe(r, m.key, w)
	w.Name, w.Tenant, w.Image = schema.CleanName(w.Name), schema.CleanName(w.Tenant), schema.CleanName(w.Image)
	return complete
}

// HashedID returns the id of a workload that has no 64-digit one.
func HashedID(name, path string) string {
	return schema.CleanName(name + "-" + schema.ShortHash(path))
}

func (r *Resolver) path(parts ...string) string {
	return filepath.Join(r.rootfs, filepath.Join(parts...))
}

func isLongID(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}
