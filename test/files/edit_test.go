package files_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

const editorRoute = "str_replace_editor"

func editsKeepTheRest(b box) {
	b.must(os.Chmod(b.put("real", "\ufeffone\r\ntwo\r\n\xff\xfe\r\n"), 0o751))
	link := b.at("link")
	b.must(os.Symlink("real", link))
	b.call("replace", J{"file": link, "old_str": "one\ntwo", "new_str": "1\n2\n3"}).OK(J{"replaced_count": 1})
	b.call(editorRoute, J{"command": "insert", "path": link, "insert_line": 0, "new_str": "top"}).OK().Has("data.output", "     1\ttop\n     2\t1\n")
	b.call("replace", J{"file": link, "old_str": "absent", "new_str": ""}).OK(J{"replaced_count": 0})
	b.holds("real", "\ufefftop\r\n1\r\n2\r\n3\r\n\xff\xfe\r\n")
	b.call("write", J{"file": link, "content": "anew"}).OK()
	b.holds("real", "anew")
	if info, err := os.Lstat(b.at("real")); err != nil || info.Mode() != 0o751 {
		b.t.Errorf("the file is now %v, %v", info, err)
	}
}

func concurrentEdits(b box) {
	const writers = 24
	file := b.put("a", "END\n")
	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() {
			switch line := fmt.Sprintf("<%d>\n", i); i % 3 {
			case 0:
				b.call("replace", J{"file": file, "old_str": "END", "new_str": line + "END"}).OK()
			case 1:
				b.call(editorRoute, J{"command": "insert", "path": file, "insert_line": 0, "new_str": line}).OK()
			default:
				b.call("write", J{"file": file, "content": line, "append": true}).OK()
			}
		})
	}
	wg.Wait()
	if content := b.call("read", J{"file": file}).Text("data.content"); strings.Count(content, "<") != writers {
		b.t.Errorf("of %d edits, the file has\n%s", writers, content)
	}
}

func editor(b box) {
	file := b.at("sub/a.py")
	b.call(editorRoute, J{"command": "create", "path": file, "file_text": "x\ny\nx\n"}).OK(J{"prev_exist": false, "new_content": "x\ny\nx\n"})
	b.fails(editorRoute, J{"command": "create", "path": file, "file_text": ""}, "already_exists")
	b.call(editorRoute, J{"command": "view", "path": file, "view_range": []int{2, -1}, "enable_metadata": true}).
		OK(J{"metadata.size": 6}).Has("data.output", ":\n     2\ty\n     3\tx\n")
	b.call(editorRoute, J{"command": "view", "path": b.dir}).OK().Has("data.output", "sub/\n", "sub/a.py\n")
	b.fails(editorRoute, J{"command": "view", "path": file, "view_range": []int{9, 10}}, "invalid_argument", "has 3")
	b.fails(editorRoute, J{"command": "str_replace", "path": file, "old_str": "x"}, "ambiguous_match", "lines 1, 3")
	b.fails(editorRoute, J{"command": "str_replace", "path": file, "old_str": "z"}, "no_match")
	b.fails(editorRoute, J{"command": "str_replace", "path": file}, "invalid_argument", "old_str")
	b.fails(editorRoute, J{"command": "insert", "path": file, "insert_line": 4, "new_str": ""}, "invalid_argument", "0 to 3")
	for mode, want := range map[string]string{"FIRST": "z\ny\nx\n", "LAST": "x\ny\nz\n", "ALL": "z\ny\nz\n"} {
		b.call(editorRoute, J{"command": "str_replace", "path": file, "old_str": "x", "new_str": "z", "replace_mode": mode}).
			OK(J{"old_content": "x\ny\nx\n", "new_content": want})
		b.holds("sub/a.py", want)
		b.call(editorRoute, J{"command": "undo_edit", "path": file}).OK(J{"new_content": "x\ny\nx\n"})
	}
	b.fails(editorRoute, J{"command": "view", "path": b.put("a.pdf", "%PDF")}, "unsupported", "PDF")
	b.fails(editorRoute, J{"command": "view", "path": file, "sheet_name": "A"}, "unsupported", "sheet_name")
	b.fails(editorRoute, J{"command": "view", "path": b.put("a.bin", "\x00")}, "unsupported", "binary")
}

func undo(b box) {
	const kept = 10
	file := b.put("a", "0")
	last := J{"command": "undo_edit", "path": file}
	for i := range kept + 2 {
		b.call(editorRoute, J{"command": "str_replace", "path": file, "old_str": fmt.Sprint(i), "new_str": fmt.Sprint(i + 1)}).OK()
	}
	b.put("a", "a command's work")
	b.fails(editorRoute, last, "conflict", "has changed")
	b.holds("a", "a command's work")
	b.put("a", fmt.Sprint(kept+2))
	for range kept {
		b.call(editorRoute, last).OK()
	}
	b.fails(editorRoute, last, "no_history")
	b.holds("a", "2")
}
