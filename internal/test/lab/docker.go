package lab

import (
	"os"
	"syscall"
	"testing"

	"github.com/usagebus/usagebus/internal/test/must"
)

// Blank covers folders with empty ones, in the private host alone.
func Blank(t testing.TB, folders ...string) {
	t.Helper()
	NeedPrivateHost(t)
	for _, folder := range folders {
		must.Succeed(t, os.MkdirAll(folder, 0o755))
		must.Succeed(t, syscall.Mount("tmpfs", folder, "tmpfs", 0, ""))
		t.Cleanup(func() { _ = syscall.Unmount(folder, syscall.MNT_DETACH) })
	}
}

// StartDocker starts a Docker daemon with no images and no bridge, and returns its DOCKER_HOST.
func StartDocker(t testing.TB) string {
	t.Helper()
	Blank(t, "/var/lib/docker", "/etc/docker")
	const host = "unix:///run/test-docker.sock"
	daemon := Start(t, Need(t, "dockerd"), "--host="+host, "--iptables=false", "--bridge=none", "--storage-driver=vfs", "--exec-opt=native.cgroupdriver=cgroupfs")
	daemon.WaitFor(`API listen on`)
	t.Cleanup(func() { daemon.Stop(syscall.SIGTERM) })
	return host
}
