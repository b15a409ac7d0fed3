package abi

// Operations that describe the sandbox and what can run in it, and that call
// other plugins.
const (
	// SandboxInfo describes the task's sandbox.
	SandboxInfo Op[None, SandboxDetail] = "sandbox.info"
	// RuntimeFind describes one runtime. If it is missing the operation fails
	// with [CodeUnavailable] and says what to install.
	RuntimeFind Op[RuntimeArgs, Runtime] = "runtime.find"
	// RuntimeList lists the runtimes of a family that the plugin may spawn.
	RuntimeList Op[RuntimeArgs, Runtimes] = "runtime.list"
	// LanguageFind describes the language with a name or alias, in any letter
	// case. If there is none it fails with [CodeNotFound] and lists the others.
	LanguageFind Op[LanguageArgs, Language] = "language.find"
	// LanguageList lists the languages that plugins serve, by name.
	LanguageList Op[None, Languages] = "language.list"
	// PluginCall runs another plugin's handler with the payload as its input.
	// Calls nest at most 8 deep.
	PluginCall Op[CallArgs, CallReply] = "plugin.call"
)

// SandboxDetail describes a sandbox.
type SandboxDetail struct {
	ID        string `json:"id"`
	Isolation string `json:"isolation"`
	Workspace string `json:"workspace"`
	Home      string `json:"home"`
}

// The families of runtime.
const (
	FamilyBash   = "bash"
	FamilyPython = "python"
	FamilyNode   = "node"
	FamilyKernel = "kernel" // Jupyter kernels
	FamilyCustom = "custom" // the [runtimes] entries of sandbox.toml
)

// RuntimeArgs chooses a runtime. With a family alone it is that family's
// default. With a name alone it is the [runtimes] entry of that name, or else
// the default of the family of that name, or else that program on the
// sandbox's PATH.
type RuntimeArgs struct {
	Family  string `json:"family,omitempty"`
	Runtime string `json:"runtime,omitempty"`
}

// Runtime describes a program that plugins can spawn.
type Runtime struct {
	Name        string `json:"name"`
	Family      string `json:"family"`
	Version     string `json:"version,omitempty"`
	Description string `json:"description,omitempty"`
	Default     bool   `json:"default,omitempty"`
	// Command is its command line, with placeholders unfilled.
	Command []string `json:"command,omitempty"`
	// Compiles says that it has a compile step.
	Compiles  bool   `json:"compiles,omitempty"`
	Language  string `json:"language,omitempty"`
	Extension string `json:"extension,omitempty"`
	// REPL is set for a resident interpreter. Written to its stdin, that text makes it run
	// the code in "{file}", and then print "{marker}", perhaps an exit code, and a newline.
	REPL string `json:"repl,omitempty"`
	// InterruptMode is a kernel's: "signal" or "message".
	InterruptMode string `json:"interrupt_mode,omitempty"`
	// Problem says why it cannot run, and what to do about it.
	Problem string `json:"problem,omitempty"`
}

// Runtimes is a list of runtimes.
type Runtimes struct {
	Runtimes []Runtime `json:"runtimes"`
}

// LanguageArgs names a language.
type LanguageArgs struct {
	Name string `json:"name"`
}

// Language says who runs code in a language.
type Language struct {
	Name        string   `json:"name"`
	Aliases     []string `json:"aliases,omitempty"`
	Description string   `json:"description,omitempty"`
	// Plugin and Handler take a [CodeRequest]. The handler replies with a
	// [CodeResult] as the "data" of the usual envelope.
	Plugin  string `json:"plugin"`
	Handler string `json:"handler"`
	// Runtime is the one that serves it, where the manifest names one.
	// [LanguageList] fills in its Version and Problem.
	Runtime string `json:"runtime,omitempty"`
	Version string `json:"version,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Sessions is the path under which a client can stop running code, where the manifest
	// names one: POST PATH/ID/interrupt keeps the session, and DELETE PATH/ID ends it.
	Sessions string `json:"sessions,omitempty"`
	// Close is the handler that ends a session, where the manifest has one. Its input has the session's id as CloseField.
	Close      string `json:"close,omitempty"`
	CloseField string `json:"close_field,omitempty"`
	// Cells says that Handler honours [CodeRequest.Cell].
	Cells bool `json:"cells,omitempty"`
}

// Languages is a list of languages.
type Languages struct {
	Languages []Language `json:"languages"`
}

// CallArgs names a handler of a route or language of another plugin.
type CallArgs struct {
	Plugin  string `json:"plugin"`
	Handler string `json:"handler"`
	// Stream lets the handler answer with a stream. The call then completes when that begins.
	Stream bool `json:"stream,omitempty"`
}

// CallReply is the other plugin's reply. The task owns the body's log.
type CallReply struct {
	Status int `json:"status"`
	Body   Log `json:"body"`
	// Streamed says that Body grows until [WhenEnded]. It is lossless, so a long one must be
	// trimmed. The end of the calling task is to the handler as a client that disconnects.
	Streamed bool `json:"streamed,omitempty"`
}

// CodeRequest is the input of a language's handler.
type CodeRequest struct {
	Language string `json:"language"`
	Code     string `json:"code"`
	// Runtime is [Language.Runtime].
	Runtime string `json:"runtime,omitempty"`
	// Timeout is in seconds, as clients give it.
	Timeout int    `json:"timeout"`
	Cwd     string `json:"cwd,omitempty"`
	// Stateful asks for a session, under SessionID or a new name.
	Stateful  bool   `json:"stateful,omitempty"`
	SessionID string `json:"session_id,omitempty"`
	// Cell comes from plugins that serve a notebook's API, and never from /v1/code.
	Cell *CellOptions `json:"cell,omitempty"`
}

// CellOptions marks a streamed [CodeRequest] as a cell of a notebook. The code is interrupted when the caller goes, and
// a new session never expires. The result may leave out what events have told, and may have an "execution_count".
type CellOptions struct {
	// User is as in [UserArgs], for the processes that the request starts.
	User string `json:"user,omitempty"`
	// Env is added to the environment while this code runs.
	Env map[string]string `json:"env,omitempty"`
	// Setup is code for a Jupyter kernel, which runs silently before the first cell that it gets.
	Setup string `json:"setup,omitempty"`
}

// CodeResult is what a language's handler returns. Text is the type of bulk
// text, and Output that of a Jupyter-style output.
type CodeResult[Text, Output any] struct {
	Language string `json:"language"`
	// Status is "ok", "error" or "timeout".
	Status    string   `json:"status"`
	Code      string   `json:"code"`
	Outputs   []Output `json:"outputs"`
	Stdout    Text     `json:"stdout"`
	Stderr    Text     `json:"stderr"`
	ExitCode  int      `json:"exit_code"`
	Traceback []string `json:"traceback,omitempty"`
	SessionID string   `json:"session_id,omitempty"`
}
