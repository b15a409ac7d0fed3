// Package guest is the driver's own work inside gVisor: mounts, the host name and limits.
// The init runs it for each [Request], and knows nothing else of it.
//
// A restored sandbox keeps the init that it was booted with. So a change here that an
// older init would not understand needs a new format of checkpoint in package gvisor.
package guest

import (
	"encoding/json"
	"errors"

	"golang.org/x/sys/unix"
)

// Request is a message from the driver. Each field that is set is acted on, in this order.
type Request struct {
	// Enter makes the sandbox's files the root. It comes once, before any process starts.
	Enter    *Enter `json:",omitempty"`
	Hostname string `json:",omitempty"`
	// Pins lists the mount points among the sandbox's files, parents first. See [pin].
	Pins []string `json:",omitempty"`
	// FileSize is the new RLIMIT_FSIZE of every process.
	FileSize *unix.Rlimit `json:",omitempty"`
	// OnlyLower keeps FileSize from raising that of a process that runs.
	OnlyLower bool `json:",omitempty"`
	// KillAll kills every process but the init.
	KillAll bool `json:",omitempty"`
	// KillLargest kills the process that has the most memory.
	KillLargest bool `json:",omitempty"`
	// Count asks for [Reply.Processes].
	Count bool `json:",omitempty"`
	// MappedIn asks for [Reply.Mapped], of the files at or below these paths.
	MappedIn []string `json:",omitempty"`
	// HeldIn asks for [Reply.Held], of the paths below this folder.
	HeldIn string `json:",omitempty"`
}

// Reply answers a [Request].
type Reply struct {
	// Processes counts those that run beside the init.
	Processes int  `json:",omitempty"`
	Killed    bool `json:",omitempty"`
	// Mapped has the files that processes have mapped, such as programs and libraries, by their paths.
	Mapped map[string]Stamp `json:",omitempty"`
	// Held lists what processes have open or mapped, relative to [Request.HeldIn].
	Held []string `json:",omitempty"`
}

// Stamp tells one version of a file from another.
type Stamp struct {
	Size int64 `json:"size"`
	// Modified is in nanoseconds since 1970.
	Modified int64 `json:"modified"`
}

// Handle serves a [Request], and returns a [Reply]. Both are JSON.
func Handle(message []byte) ([]byte, error) {
	var request Request
	if err := json.Unmarshal(message, &request); err != nil {
		return nil, err
	}
	if request.Enter != nil {
		if err := request.Enter.do(); err != nil {
			return nil, err
		}
	}
	var reply Reply
	var err error
	if request.Hostname != "" {
		err = unix.Sethostname([]byte(request.Hostname))
	}
	if request.Pins != nil {
		err = errors.Join(err, pin(request.Pins))
	}
	if request.FileSize != nil {
		err = errors.Join(err, limitFiles(request.FileSize, request.OnlyLower))
	}
	if request.KillAll {
		_ = unix.Kill(-1, unix.SIGKILL) // there may be none
	}
	if request.KillLargest {
		reply.Killed = killLargest()
	}
	if request.Count {
		reply.Processes = len(Processes())
	}
	if request.MappedIn != nil && err == nil {
		reply.Mapped, err = mappedFiles(request.MappedIn)
	}
	if request.HeldIn != "" && err == nil {
		reply.Held, err = heldFiles(request.HeldIn)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(reply)
}
