package filters_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestMasks(t *testing.T) {
	t.Parallel()
	const secret, stars = `tok3n"é\Zq81xW`, "***************"
	s := harness.Start(t, harness.Options{Token: token, Config: echoServer(t) + fmt.Sprintf("[plugins.policy.config]\nmask = ['%s']\n[sandbox.env]\nSECRET = '%[1]s'\n", secret)})
	hidden := func(t *testing.T, said string) {
		t.Helper()
		harness.Contains(t, said, stars)
		lacks(t, said, "tok3n", "Zq81xW")
	}
	// split prints the secret in two writes, with a pause between them.
	const split = `printf %s "${SECRET:0:5}"; sleep 0.1; printf '%s\n' "${SECRET:5}"`

	t.Run("a reply, with its command", func(t *testing.T) {
		hidden(t, string(exec(t, s, "echo '"+secret+"' >&2; "+split).OK(J{"stdout": stars + "\n", "stderr": stars + "\n"}).Body))
		exec(t, s, "printf tok3").OK(J{"stdout": "tok3"})
		hidden(t, string(tool(t, s, "sandbox_execute_bash", J{"cmd": split}).Body))
	})
	t.Run("output that is read by offset, as it comes", func(t *testing.T) {
		session := s.Post(t, "/v1/bash/exec", J{"command": `printf "a ${SECRET:0:5}"; read -r; printf %s "${SECRET:5}"`, "async_mode": true}).OK().Text("data.session_id")
		s.Post(t, "/v1/bash/output", J{"session_id": session, "wait": true}).OK(J{"stdout": "a "})
		socket := dial(t, s, "/v1/bash/ws?session_id="+session)
		s.Post(t, "/v1/bash/write", J{"session_id": session, "input": "\n"}).OK()
		hidden(t, readUntil(t, socket, `"exit"`))
		s.Post(t, "/v1/bash/output", J{"session_id": session, "offset": 9, "encoding": "base64"}).OK(J{"stdout": encoded(stars[7:])})
	})
	t.Run("a terminal, its screen and the console", func(t *testing.T) {
		s.Post(t, "/v1/shell/exec", J{"id": "term", "command": split}).OK(J{"output": stars + "\n"})
		hidden(t, readUntil(t, dial(t, s, "/v1/shell/ws?session_id=term"), stars))
		s.Post(t, "/v1/shell/exec", J{"id": "term", "command": `printf '%s\e[1m%s' "${SECRET:0:2}" "${SECRET:2}"`}).OK(J{"output": stars})
		hidden(t, string(s.Post(t, "/v1/shell/view", J{"id": "term"}).Body))
		s.Post(t, "/v1/shell/exec", J{"id": "joined", "command": `printf '%s\e[K%s' "${SECRET:0:2}" "${SECRET:2}"`}).OK()
		hidden(t, readUntil(t, dial(t, s, "/v1/shell/ws?screen=true&session_id=joined"), `"screen"`))
		exec(t, s, "echo "+strings.Repeat(" ", 185)+"'"+secret+"'").OK()
		activity := s.Get(t, "/v1/console/activity").OK()
		lacks(t, string(activity.Body), "tok3n")
		for _, view := range []string{"activity", "output"} {
			hidden(t, string(s.Get(t, "/v1/console/"+view+"/"+activity.Text("data.entries.0.id")).Body))
		}
	})
	t.Run("files, which keep their content", func(t *testing.T) {
		exec(t, s, `printf 'a=%s\nb=1\n' "$SECRET" >conf`).OK()
		s.Post(t, "/v1/file/read", J{"file": "conf"}).OK(J{"content": "a=" + stars + "\nb=1\n"})
		hidden(t, string(s.Post(t, "/v1/file/grep", J{"path": ".", "pattern": "a="}).Body))
		hidden(t, string(s.Get(t, "/v1/file/download?path=conf").Body))
		if part := s.Do(t, "GET", "/v1/file/download?path=conf", nil, "Range", "bytes=4-8"); string(part.Body) != "*****" {
			t.Errorf("a range inside the secret is %q", part.Body)
		}
		hidden(t, string(s.Post(t, "/v1/file/str_replace_editor", J{"command": "str_replace", "path": "conf", "old_str": "b=1", "new_str": "b=2"}).Body))
		hidden(t, string(s.Post(t, "/v1/file/str_replace_editor", J{"command": "undo_edit", "path": "conf"}).Body))
		starred := "a=" + stars + "\nb=3\n"
		harness.Contains(t, string(s.Post(t, "/v1/file/write", J{"file": "conf", "content": starred}).Body), "would destroy")
		form := "--x\r\nContent-Disposition: form-data; name=file; filename=conf\r\n\r\n" + starred + "\r\n--x--\r\n"
		harness.Contains(t, string(s.Do(t, "POST", "/v1/file/upload", form, "Content-Type", "multipart/form-data; boundary=x").Body), "would destroy")
		if content := harness.ReadFile(t, s.Workspace, "conf"); content != "a="+secret+"\nb=1\n" {
			t.Errorf("after an edit and its undo the file has %q", content)
		}
		s.Post(t, "/v1/file/write", J{"file": "conf", "content": "a=rotated\n"}).OK()
	})
	t.Run("a configured MCP server", func(t *testing.T) {
		hidden(t, string(tool(t, s, "echo__echo", J{"text": secret}).Body))
	})
	t.Run("Vercel and E2B", func(t *testing.T) {
		session, _ := vercelSession(t, s, J{})
		hidden(t, string(s.Post(t, session+"/cmd", J{"command": "bash", "args": []string{"-c", split + " | tee f; echo \"$SECRET\" >f"}, "wait": true, "logs": true}).Body))
		hidden(t, string(s.Post(t, session+"/fs/read", J{"path": "f"}).Body))
		started := s.Do(t, "POST", "/process.Process/Start", framed(J{"process": J{"cmd": "printenv", "args": []string{"SECRET"}}, "stdin": false}), e2bSandbox(t, s)("49983")...)
		harness.Contains(t, string(started.Body), encoded(stars+"\n"))
	})
	t.Run("Node's results", func(t *testing.T) {
		harness.Need(t, "node")
		for _, stateful := range []bool{false, true} {
			hidden(t, string(s.Post(t, "/v1/nodejs/execute", J{"code": "console.log(process.env.SECRET); throw new Error(process.env.SECRET)", "stateful": stateful}).Body))
		}
	})
	t.Run("a kernel's results, and its stream", func(t *testing.T) {
		harness.NeedPython(t, "")
		const code = "import os\nfrom IPython.display import HTML\ns = os.environ['SECRET']\nprint(s[:5], end='', flush=True); print(s[5:]); print(s * 2000); display(HTML(s)); raise Exception(s)"
		hidden(t, string(s.Post(t, "/v1/jupyter/execute", J{"code": code, "session_id": "k"}).Body))
		hidden(t, string(s.Do(t, "POST", "/v1/jupyter/execute", J{"code": code, "session_id": "k"}, "Accept", "text/event-stream").Body))
	})
}
