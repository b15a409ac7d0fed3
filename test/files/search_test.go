package files_test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// finds asserts the paths, below the test's folder, that a route lists.
func (b box) finds(route string, options J, want string) harness.Reply {
	b.t.Helper()
	body := J{"path": b.dir}
	maps.Copy(body, options)
	reply := b.call(route, body).OK()
	var got []string
	for i := range reply.Len("data.files") {
		got = append(got, reply.Text(fmt.Sprint("data.files.", i))+reply.Text(fmt.Sprint("data.files.", i, ".path")))
	}
	for i := range reply.Len("data.matches") {
		got = append(got, fmt.Sprint(reply.Text(fmt.Sprint("data.matches.", i, ".file")), ":", reply.Int(fmt.Sprint("data.matches.", i, ".line_number"))))
	}
	if got := strings.ReplaceAll(strings.Join(got, " "), b.dir+"/", ""); got != want {
		b.t.Errorf("%s %v gave %q, want %q", route, options, got, want)
	}
	return reply
}

func listings(b box) {
	for name, content := range map[string]string{"b.py": "12345", "c.txt": "1", ".env": "", "src/a.py": "123", "src/deep/d.py": "", ".git/e.py": ""} {
		b.put(name, content)
	}
	b.must(os.Symlink("..", b.at("src/up")))
	b.must(os.Chtimes(b.at("c.txt"), time.Time{}, time.Unix(86400, 0)))
	b.must(os.Chmod(b.at("b.py"), 0o640))

	b.finds("list", J{"include_permissions": true}, ".env .git b.py c.txt src").OK(J{
		"total_count": 5, "directory_count": 2, "file_count": 3, "files.2.size": 5, "files.2.permissions": "640", "files.2.extension": ".py",
		"files.3.modified_time": "1970-01-02T00:00:00.000Z", "files.4.is_directory": true,
	})
	b.finds("list", J{"show_hidden": false, "sort_by": "type", "include_size": false}, "src b.py c.txt").OK(J{"files.1.size": nil})
	b.finds("list", J{"show_hidden": false, "recursive": true, "max_depth": 2, "file_types": []string{"py"}, "sort_desc": true}, "src src/deep b.py src/a.py")
	b.finds("find", J{"glob": "*.py"}, ".git/e.py b.py src/a.py src/deep/d.py")
	b.finds("glob", J{"pattern": "*.py", "include_metadata": false}, "b.py").OK(J{"files.0.size": nil, "files.0.modified_time": nil})
	b.finds("glob", J{"pattern": "**/*.py", "exclude": []string{"deep"}, "include_hidden": true}, ".git/e.py b.py src/a.py")
	b.finds("glob", J{"pattern": "src/*", "files_only": false}, "src/a.py src/deep src/up")
	b.finds("glob", J{"pattern": ".e*"}, ".env")
	b.finds("glob", J{"pattern": "**/*.{py,txt}", "sort_by": "size", "sort_desc": true, "max_results": 1}, "b.py").
		OK(J{"total_count": 4, "truncated": true}).Has("hint", "limit of 1 results")
	b.finds("glob", J{"pattern": "**", "sort_by": "modified", "max_results": 1}, "c.txt")
}

func greps(b box) {
	file := b.put("a.py", "one\r\nNeedle(\r\nthree\r\nneedle\r\n")
	for name, content := range map[string]string{"sub/b.go": "needle", ".hidden": "needle", "binary": "needle\x00", "long": strings.Repeat("é", 5000) + "needle"} {
		b.put(name, content)
	}
	for want, options := range map[string]J{
		"a.py:4 long:1 sub/b.go:1": {},
		"a.py:2 a.py:4":            {"case_insensitive": true, "include": []string{"*.py"}},
		".hidden:1 a.py:4 long:1":  {"include_hidden": true, "recursive": false},
		"sub/b.go:1":               {"type": "go"},
		"a.py:4":                   {"exclude": []string{"sub"}, "max_file_size": "1K"},
		"long:1 sub/b.go:1":        {"offset": 1},
		"a.py:2":                   {"pattern": "Needle(", "fixed_strings": true},
		"a.py:1":                   {"pattern": "^one.*three$", "multiline": true},
		"a.py:2 a.py:4 sub/b.go:1": {"pattern": `^[nN]eedle\(?$`},
	} {
		body := J{"pattern": "needle"}
		maps.Copy(body, options)
		b.finds("grep", body, want).OK(J{"truncated": false})
	}
	b.finds("grep", J{"pattern": "needle", "max_results": 2}, "a.py:4 long:1").OK(J{"truncated": true, "files_matched": 2}).Has("data.matches.1.line_content", "é…")
	b.call("grep", J{"path": file, "pattern": "three", "context_before": 5, "context_after": 1}).OK(J{
		"matches.0.file": file, "matches.0.line_content": "three", "matches.0.context_before": []string{"one", "Needle("}, "matches.0.context_after": []string{"needle"},
	})
	b.call("search", J{"file": file, "regex": "^one|le$"}).OK(J{"matches": []string{"one", "needle"}, "line_numbers": []int{0, 3}})
}
