package abi

// Operations on the server's named sandboxes and snapshots. Each needs an entry
// in grants.sandboxes: "read" to get and list, "enter" to enter, and "manage"
// for the rest. A caller who is confined to one sandbox may only get, list and
// enter that one. Under isolation "none", creating fails with [CodeUnsupported].
const (
	// SandboxCreate makes a sandbox and starts it.
	SandboxCreate Op[NewSandbox, NamedSandbox] = "sandbox.create"
	// SandboxGet describes a sandbox, and does not wake it.
	SandboxGet Op[SandboxArgs, NamedSandbox] = "sandbox.get"
	// SandboxList lists the named sandboxes, oldest first.
	SandboxList Op[LabelArgs, NamedSandboxes] = "sandbox.list"
	// SandboxUpdate changes a sandbox, and does not wake it.
	SandboxUpdate Op[SandboxChange, NamedSandbox] = "sandbox.update"
	// SandboxStop ends a sandbox's processes and all that plugins hold in it.
	// Its files stay, and its next use wakes it.
	SandboxStop Op[SandboxArgs, NamedSandbox] = "sandbox.stop"
	// SandboxPause halts a sandbox's processes and timeouts, and keeps its memory,
	// until its next use. One that is stopped or paused stays as it is.
	SandboxPause Op[SandboxArgs, NamedSandbox] = "sandbox.pause"
	// SandboxToken returns a token that admits to one sandbox, to give to its client,
	// and does not wake it. It is the same each time, until the sandbox's URLs are revoked.
	SandboxToken Op[SandboxArgs, Token] = "sandbox.token"
	// SandboxDelete removes a sandbox with its files. Its snapshots stay.
	SandboxDelete Op[SandboxArgs, None] = "sandbox.delete"
	// SandboxEnter moves the task into a sandbox, to which its later
	// operations and subscriptions then belong. What the task owned is closed.
	// It fails with [CodeInvalid] while another of its operations is pending.
	// The sandbox does not stop for idleness until the task and its reply have ended.
	SandboxEnter Op[EnterArgs, NamedSandbox] = "sandbox.enter"

	// SnapshotCreate keeps the files that a sandbox has now, and its memory if that can be saved.
	SnapshotCreate Op[NewSnapshot, Snapshot] = "snapshot.create"
	// SnapshotGet describes a snapshot.
	SnapshotGet Op[SnapshotArgs, Snapshot] = "snapshot.get"
	// SnapshotList lists the snapshots, oldest first.
	SnapshotList Op[LabelArgs, Snapshots] = "snapshot.list"
	// SnapshotDelete removes a snapshot. Sandboxes made from it keep their files.
	SnapshotDelete Op[SnapshotArgs, None] = "snapshot.delete"
)

// SandboxArgs names a sandbox, by its id or name.
type SandboxArgs struct {
	Sandbox string `json:"sandbox"`
}

// Token holds a credential.
type Token struct {
	Token string `json:"token"`
}

// EnterArgs names a sandbox to enter.
type EnterArgs struct {
	Sandbox string `json:"sandbox"`
	// Passive neither wakes it nor keeps it awake. If it is stopped or paused, the
	// operation fails with [CodeConflict].
	Passive bool `json:"passive,omitempty"`
}

// LabelArgs narrows a list.
type LabelArgs struct {
	// Label keeps only what has a label of this name.
	Label string `json:"label,omitempty"`
}

// Expiry is what becomes of a sandbox at the end of its lifetime.
type Expiry string

// The choices of [NewSandbox.OnExpiry].
const (
	ExpiryDelete  Expiry = "delete" // the default
	ExpiryStop    Expiry = "stop"
	ExpiryPause   Expiry = "pause"   // or stop, if it cannot be paused
	ExpiryDiscard Expiry = "discard" // stop, drop what it has written, and delete it a day later
)

// NewSandbox describes a sandbox to create. What it leaves out comes from its
// template. What goes beyond the server's ceilings fails with [CodeDenied].
type NewSandbox struct {
	// Name is up to 128 letters, digits and ". _ -". One that is taken fails with [CodeConflict].
	Name     string `json:"name,omitempty"`
	Template string `json:"template,omitempty"`
	// Image is the name or id of one of the server's images, or else a reference that the server pulls.
	Image string `json:"image,omitempty"`
	// NoPull makes an Image that the server lacks fail with [CodeNotFound].
	NoPull bool `json:"no_pull,omitempty"`
	// Snapshot gives it its first files.
	Snapshot string `json:"snapshot,omitempty"`
	// Fork instead names a sandbox whose present files it gets, and whose
	// template, environment, limits, network, lifetime and idle stop are its defaults.
	Fork string `json:"fork,omitempty"`
	// Memory, if false, leaves out the processes of the snapshot, the forked sandbox or the warm
	// template. If true, it fails with [CodeUnsupported] without [NamedSandbox.SavesMemory].
	Memory *bool `json:"memory,omitempty"`
	// Workspace is an absolute path. A snapshot's or a fork's cannot be changed.
	Workspace string            `json:"workspace,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	// Labels last with the sandbox, and whoever may see it sees them; at most 256 KiB.
	Labels   map[string]string `json:"labels,omitempty"`
	Limits   Resources         `json:"limits"`
	Network  *Network          `json:"network,omitempty"`
	Lifetime int64             `json:"lifetime,omitempty"`
	OnExpiry Expiry            `json:"on_expiry,omitempty"`
	// IdleStop stops it, or pauses it if it saves its memory, after so long without work; 0 means never.
	IdleStop *int64 `json:"idle_stop,omitempty"`
	// Suspension, Ports and Sampled do not pass to a fork.
	Suspension *Suspension `json:"suspension,omitempty"`
	Ports      *PortAccess `json:"ports,omitempty"`
	// Sampled has it measured every 5 seconds while it runs, for [SandboxUsage].
	Sampled bool `json:"sampled,omitempty"`
}

// Suspension makes a sandbox's pause or stop last, if an operation or the end of its lifetime caused it.
// The sandbox is then suspended, also after a restart of the server: its lifetime is over, and a request that
// would wake it fails with [CodeConflict]. A new lifetime ends that, and then [SandboxEnter] wakes it.
type Suspension struct {
	// ResumeFor lets any request wake it all the same, which gives it this lifetime.
	ResumeFor int64 `json:"resume_for,omitempty"`
	// Retention has it deleted once it has been suspended for so long; 0 means never.
	Retention int64 `json:"retention,omitempty"`
}

// PortAccess gives each port of a sandbox the host name PORT-ID.DOMAIN, with no token in its URL.
type PortAccess struct {
	// Public admits whoever knows that name. Otherwise a request needs a token of the sandbox's in TokenHeader.
	Public      bool   `json:"public,omitempty"`
	TokenHeader string `json:"token_header,omitempty"`
	// Host replaces the Host that programs get. "{port}" in it is filled in.
	Host string `json:"host,omitempty"`
	// TLS lists the ports whose programs speak HTTPS. Their certificates are not checked.
	TLS []int `json:"tls,omitempty"`
}

// Resources bounds all that runs in a sandbox. What is zero is the template's
// in a request, and without limit in a description.
type Resources struct {
	// Memory and Disk are bytes, and CPU is cores.
	Memory    int64   `json:"memory,omitempty"`
	Disk      int64   `json:"disk,omitempty"`
	CPU       float64 `json:"cpu,omitempty"`
	Processes int     `json:"processes,omitempty"`
}

// NetworkMode says how far a sandbox reaches. A description may also say
// "host", for the server's own network, which only a template can give.
type NetworkMode string

// The choices of [Network.Mode].
const (
	NetworkNone   NetworkMode = "none"   // nothing
	NetworkAllow  NetworkMode = "allow"  // the listed hosts
	NetworkPublic NetworkMode = "public" // every public address
	NetworkWidest NetworkMode = "widest" // in no description: the most that the server allows, with Deny and Secrets
)

// Network says what a sandbox may reach.
type Network struct {
	Mode NetworkMode `json:"mode"`
	// Allow holds host names, "*.example.com", addresses and CIDR ranges, each with an optional port.
	Allow []string `json:"allow,omitempty"`
	// Deny has entries of the same form, which are never reached. Those of the server's settings are added.
	Deny    []string `json:"deny,omitempty"`
	Secrets []Secret `json:"secrets,omitempty"`
}

// Secret is a header that the server adds to the sandbox's HTTP and HTTPS
// requests for a host, which it sends on with TLS.
type Secret struct {
	Host   string `json:"host"`
	Header string `json:"header"`
	// Value is left out of descriptions.
	Value string `json:"value,omitempty"`
}

// SandboxChange changes the fields that are set, all or none.
type SandboxChange struct {
	Sandbox string   `json:"sandbox"`
	Network *Network `json:"network,omitempty"`
	// Labels are set, or removed if they are empty.
	Labels map[string]string `json:"labels,omitempty"`
	// Lifetime counts from now; 0 means the longest that the server allows.
	Lifetime *int64 `json:"lifetime,omitempty"`
	// Extend instead adds to a lifetime that there is.
	Extend   int64  `json:"extend,omitempty"`
	OnExpiry Expiry `json:"on_expiry,omitempty"`
	// Suspension replaces the one that it has, if any.
	Suspension *Suspension `json:"suspension,omitempty"`
	// Restore replaces its files and memory with a snapshot's, or if empty does as
	// [ExpiryDiscard]. It fails with [CodeConflict] unless the sandbox is stopped, or paused on disk.
	Restore *string `json:"restore,omitempty"`
}

// NamedSandbox describes one of the server's sandboxes.
type NamedSandbox struct {
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Running bool   `json:"running,omitempty"`
	// Paused is set along with Running.
	Paused bool `json:"paused,omitempty"`
	// SavesMemory says that it pauses to disk, and gives its processes to forks and snapshots.
	SavesMemory bool `json:"saves_memory,omitempty"`
	// Hint says why it lacks memory that it would have had.
	Hint      string `json:"hint,omitempty"`
	Template  string `json:"template,omitempty"`
	Isolation string `json:"isolation"`
	Workspace string `json:"workspace"`
	// Image is the name by which its image was asked for.
	Image string `json:"image,omitempty"`
	// Snapshot is the one that it was made from, until that is deleted.
	Snapshot  string            `json:"snapshot,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Limits    Resources         `json:"limits"`
	Network   Network           `json:"network"`
	IdleStop  int64             `json:"idle_stop,omitempty"`
	CreatedAt int64             `json:"created_at"`
	// StartedAt is when it last woke, if it is running.
	StartedAt int64  `json:"started_at,omitempty"`
	ExpiresAt int64  `json:"expires_at,omitempty"`
	OnExpiry  Expiry `json:"on_expiry,omitempty"`
	// SuspendedAt is set while its Suspension is in force.
	SuspendedAt int64       `json:"suspended_at,omitempty"`
	Suspension  *Suspension `json:"suspension,omitempty"`
}

// NamedSandboxes is a list of sandboxes.
type NamedSandboxes struct {
	Sandboxes []NamedSandbox `json:"sandboxes"`
}

// SnapshotArgs names a snapshot, by its id or name.
type SnapshotArgs struct {
	Snapshot string `json:"snapshot"`
}

// NewSnapshot describes a snapshot to take. Its name and labels are as a sandbox's.
type NewSnapshot struct {
	Sandbox string            `json:"sandbox"`
	Name    string            `json:"name,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	// Lifetime has it deleted after so long; 0 means never.
	Lifetime int64 `json:"lifetime,omitempty"`
	// KeepEnv gives sandboxes that are made of it the variables that this one was created with, below their own. An export has none.
	KeepEnv bool `json:"keep_env,omitempty"`
	// Memory is as in [NewSandbox].
	Memory *bool `json:"memory,omitempty"`
}

// Snapshot describes a snapshot.
type Snapshot struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Sandbox is the id of the one that it was taken of.
	Sandbox   string `json:"sandbox,omitempty"`
	Workspace string `json:"workspace"`
	// Memory says that it has the sandbox's processes too.
	Memory bool `json:"memory,omitempty"`
	// Size counts the bytes that it has beyond the snapshot that its sandbox was made from.
	Size      int64             `json:"size"`
	Labels    map[string]string `json:"labels,omitempty"`
	CreatedAt int64             `json:"created_at"`
	ExpiresAt int64             `json:"expires_at,omitempty"`
}

// Snapshots is a list of snapshots.
type Snapshots struct {
	Snapshots []Snapshot `json:"snapshots"`
}
