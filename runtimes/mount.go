package runtimes

// Mount is something that a confined sandbox sees beside its own files. With
// only a Path it is an empty folder, which hides what would be there.
type Mount struct {
	// Path is where the sandbox sees it.
	Path string `json:"path"`
	// Source is a file or folder of the host.
	Source   string `json:"source,omitempty"`
	Writable bool   `json:"writable,omitempty"`
	// Text makes it a file with this content, and Link a symlink to this target.
	Text string `json:"text,omitempty"`
	Link string `json:"link,omitempty"`
	// Sealed makes it a file that cannot be opened.
	Sealed bool `json:"sealed,omitempty"`
}

// Limits bounds all that runs in one sandbox. Zero stands for no limit.
type Limits struct {
	// Memory and Disk are in bytes.
	Memory int64 `json:"memory"`
	Disk   int64 `json:"disk"`
	// CPU is in cores.
	CPU float64 `json:"cpu"`
	// Processes counts threads too.
	Processes int `json:"processes"`
}
