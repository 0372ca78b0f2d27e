package publisher

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// hostPIDNamespace has a fixed number, the kernel's PROC_PID_INIT_INO.
const hostPIDNamespace = "pid:[4026531836]"

// Lacks says what a publisher in a container has not been given of its host,
// each as a sentence with the remedy. A plain host and a captured tree lack nothing.
func Lacks(rootfs string) (lacks []string) {
	if IsCaptured(rootfs) {
		return nil
	}
	if own, err := os.Readlink("/proc/self/ns/pid"); err == nil && own != hostPIDNamespace {
		lacks = append(lacks, "the host's PID namespace, so processes outside this one are unseen: use --pid=host, or hostPID: true")
	} else if fileSystem(filepath.Join(rootfs, "proc")) != unix.PROC_SUPER_MAGIC {
		lacks = append(lacks, "the host's /proc, so the node is not measured: mount it at proc under --rootfs")
	}
	if _, whole := cgroupMounts(rootfs); !whole {
		lacks = append(lacks, "the host's cgroup mount, so workloads outside this container are unseen: mount the host's / read-only and name it with --rootfs")
	}
	return lacks
}

// IsCaptured reports whether rootfs holds copies of kernel files, and no running kernel's.
func IsCaptured(rootfs string) bool {
	mounted, _ := cgroupMounts(rootfs)
	return !mounted && fileSystem(filepath.Join(rootfs, "proc")) != unix.PROC_SUPER_MAGIC
}

// cgroupMounts reports whether any hierarchy is mounted, and whether any is
// mounted from its root. Only a v1 root has release_agent, and only the v2
// root has no cgroup.events, whatever namespace they are seen from.
func cgroupMounts(rootfs string) (mounted, whole bool) {
	top := filepath.Join(rootfs, "sys/fs/cgroup")
	dirs := []string{top}
	if fileSystem(top) != unix.CGROUP2_SUPER_MAGIC {
		entries, _ := os.ReadDir(top)
		for _, entry := range entries {
			dirs = append(dirs, filepath.Join(top, entry.Name()))
		}
	}
	for _, dir := range dirs {
		switch fileSystem(dir) {
		case unix.CGROUP_SUPER_MAGIC:
			mounted, whole = true, whole || exists(filepath.Join(dir, "release_agent"))
		case unix.CGROUP2_SUPER_MAGIC:
			mounted, whole = true, whole || !exists(filepath.Join(dir, "cgroup.events"))
		}
	}
	return mounted, whole
}

// fileSystem returns the magic number of the file system at path, or 0.
func fileSystem(path string) int64 {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return 0
	}
	return fs.Type
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
