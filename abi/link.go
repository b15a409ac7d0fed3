package abi

// SandboxLink returns a key with which a URL admits to this plugin's routes that have "link = true", in the
// task's sandbox and nowhere else. It goes in the query parameter "link", and is the same each time
// until the sandbox's URLs are revoked.
const SandboxLink Op[None, Link] = "sandbox.link"

// Link is the credential of a URL.
type Link struct {
	// Key needs no escaping in a URL.
	Key string `json:"key"`
}
