package identity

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
