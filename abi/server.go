package abi

// Operations that describe the server and its sandboxes' use of it. Each needs "read" in grants.sandboxes.
const (
	// ServerInfo says what the server has to offer to a sandbox.
	ServerInfo Op[ServerArgs, Server] = "server.info"
	// SandboxUsage measures a sandbox if it is running, and returns its samples of up to the last hour,
	// oldest first. It does not wake it. Only the isolations "namespace" and "gvisor" can be measured.
	SandboxUsage Op[SandboxArgs, Samples] = "sandbox.usage"
)

// ServerArgs says which client is to be told of the server.
type ServerArgs struct {
	// BaseURL is [Request.BaseURL].
	BaseURL string `json:"base_url,omitempty"`
}

// Server describes the server.
type Server struct {
	// Templates has their names. A caller who is confined to one sandbox gets none.
	Templates []string `json:"templates,omitempty"`
	// PortDomain is the DOMAIN of [PortAccess] for that client, with a port if it needs one. It is empty if there is none.
	PortDomain string `json:"port_domain,omitempty"`
	// Machine is the cores, memory and disk that all sandboxes share.
	Machine Resources `json:"machine"`
}

// Sample is what a sandbox used at one time.
type Sample struct {
	At int64 `json:"at"`
	// CPU is the cores that were busy, on average since the sample before.
	CPU float64 `json:"cpu"`
	// Memory is bytes, without Cache. Cache is 0 unless the sandbox has a cgroup.
	Memory int64 `json:"memory"`
	Cache  int64 `json:"cache"`
	// Disk is the bytes that the sandbox has written over its image and snapshot.
	Disk int64 `json:"disk"`
}

// Samples is a list of samples.
type Samples struct {
	Samples []Sample `json:"samples"`
}
