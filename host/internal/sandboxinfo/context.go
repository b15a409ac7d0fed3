package sandboxinfo

// Context is the body of GET /v1/sandbox, less the reply envelope. None of its
// arrays is ever null.
type Context struct {
	// Data describes the sandbox in plain text, for a model's prompt.
	Data      string `json:"data"`
	HomeDir   string `json:"home_dir"`
	Workspace string `json:"workspace"`
	Version   string `json:"version"`
	Detail    Detail `json:"detail"`
}

// Detail is the structured form of Context.Data.
type Detail struct {
	System  System         `json:"system"`
	Runtime Runtimes       `json:"runtime"`
	Utils   []ToolCategory `json:"utils"`
}

// System describes the machine as the sandbox sees it.
type System struct {
	OS        string `json:"os"`
	OSVersion string `json:"os_version"`
	Arch      string `json:"arch"`
	User      string `json:"user"`
	HomeDir   string `json:"home_dir"`
	Workspace string `json:"workspace"`
	Timezone  string `json:"timezone"`
	// OccupiedPorts holds the listening TCP ports, in ascending order.
	OccupiedPorts []string `json:"occupied_ports"`
}

// Runtimes lists the usable interpreters, each family's default first.
type Runtimes struct {
	Python []Interpreter `json:"python"`
	NodeJS []Interpreter `json:"nodejs"`
}

// Interpreter is one installed version of a language.
type Interpreter struct {
	Version string   `json:"ver"`
	Bin     string   `json:"bin"`
	Aliases []string `json:"alias"`
}

// ToolCategory groups the tools that serve one purpose.
type ToolCategory struct {
	Category string `json:"category"`
	Tools    []Tool `json:"tools"`
}

// Tool is a command on the sandbox's PATH.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}
