package files_test

import (
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func tools(b box) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(b.t.Context(), &mcp.StreamableClientTransport{Endpoint: b.URL + "/mcp"}, nil)
	b.must(err)
	defer session.Close()
	const files, editor = "sandbox_file_operations", "sandbox_str_replace_editor"
	file := b.at("a.txt")
	for _, c := range []struct {
		tool      string
		arguments J
		want      string
		fails     bool
	}{
		{files, J{"action": "write", "path": file, "content": "one\ntwo\n"}, "bytes_written", false},
		{files, J{"action": "replace", "path": file, "content": "two", "target": "three"}, "replaced_count", false},
		{files, J{"action": "read", "path": file, "start_line": 1}, "three", false},
		{files, J{"action": "search", "path": file, "content": "^t"}, "three", false},
		{files, J{"action": "find", "path": b.dir, "pattern": "*.txt"}, file, false},
		{files, J{"action": "glob", "path": b.dir, "pattern": "*.txt"}, file, false},
		{files, J{"action": "grep", "path": b.dir, "pattern": "ONE", "case_insensitive": true}, file, false},
		{files, J{"action": "list", "path": b.dir}, file, false},
		{files, J{"action": "write", "path": file}, "needs content", true},
		{editor, J{"command": "insert", "path": file, "insert_line": 1, "new_str": "two"}, "has been edited", false},
		{editor, J{"command": "view", "path": b.at("none")}, "not_found", true},
	} {
		result, err := session.CallTool(b.t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: c.arguments})
		b.must(err)
		if text, _ := json.Marshal(result.Content); result.IsError != c.fails || !strings.Contains(string(text), c.want) {
			b.t.Errorf("%v gave %s, with isError %v", c.arguments, text, result.IsError)
		}
	}
	b.holds("a.txt", "one\ntwo\nthree\n")
}
