// Package jupyter_test drives /v1/jupyter end to end, against real kernels.
package jupyter_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	executePath  = "/v1/jupyter/execute"
	sessionsPath = "/v1/jupyter/sessions"
)

// start starts a server with these lines under [plugins.jupyter.config].
func start(t *testing.T, config string, env ...string) *harness.Server {
	t.Helper()
	harness.NeedPython(t, "")
	t.Parallel()
	// Matplotlib would otherwise list the machine's fonts again for each new home.
	env = append(env, "MPLCONFIGDIR="+harness.Tools("cache", "matplotlib"))
	return harness.Start(t, harness.Options{Config: "[plugins.jupyter.config]\n" + config, Env: env})
}

// session runs cells under one id.
type session struct {
	server *harness.Server
	id     string
}

func (s session) run(t *testing.T, code string, more ...J) harness.Reply {
	t.Helper()
	body := J{"session_id": s.id, "code": code, "timeout": 100}
	for _, fields := range more {
		for name, value := range fields {
			body[name] = value
		}
	}
	return s.server.Post(t, executePath, body)
}

// prints asserts that a cell succeeds, and prints text and nothing else.
func (s session) prints(t *testing.T, code, text string, more ...J) harness.Reply {
	t.Helper()
	return s.run(t, code, more...).OK(J{"status": "ok", "outputs": []J{stream("stdout", text)}})
}

// timesOut runs code until its timeout, which comes after the statement BEGUN.
func (s session) timesOut(t *testing.T, code string) harness.Reply {
	t.Helper()
	return s.server.TimeOut(t, func(begun string, seconds int) harness.Reply {
		return s.run(t, strings.Replace(code, "BEGUN", touch(begun), 1), J{"timeout": seconds})
	}).OK(J{"status": "timeout"})
}

func touch(path string) string { return fmt.Sprintf("open(%q, 'w').close()", path) }

func (s session) pid(t *testing.T) int {
	t.Helper()
	return s.server.PIDs(t, s.run(t, "import os; print(os.getpid())").OK().Text("data.outputs.0.text"))[0]
}

func stream(name, text string) J { return J{"output_type": "stream", "name": name, "text": text} }

// last is the path of a reply's last output.
func last(r harness.Reply) string { return fmt.Sprintf("data.outputs.%d", r.Len("data.outputs")-1) }

func kernels(t *testing.T, s *harness.Server) (pids []int) {
	t.Helper()
	for _, child := range s.Children(t) {
		if strings.Contains(child.Command, "ipykernel_launcher") {
			pids = append(pids, child.PID)
		}
	}
	return pids
}

func TestOutputs(t *testing.T) {
	s := session{start(t, "spare = false"), "outputs"}
	t.Run("a result, with the count and state of the session", func(t *testing.T) {
		s.run(t, "x = 20").OK(J{"status": "ok", "outputs": []J{}, "late_outputs": nil, "execution_count": 1, "kernel_name": "python3", "session_id": s.id, "code": "x = 20"})
		s.run(t, "x + 22").OK(J{"execution_count": 2, "outputs": []J{
			{"output_type": "execute_result", "data": J{"text/plain": "42"}, "metadata": J{}, "execution_count": 2},
		}})
	})
	t.Run("the set-up leaves no names behind", func(t *testing.T) {
		s.prints(t, "print([n for n in ('install', 'shell', 'os', 'sys') if n in globals()])", "[]\n")
	})
	t.Run("neighbouring chunks are joined", func(t *testing.T) {
		s.run(t, "import sys\nfor c in 'aé': print(c, flush=True)\nprint('oh', file=sys.stderr, flush=True)\nprint('z', end='')").
			OK(J{"outputs": []J{stream("stdout", "a\né\n"), stream("stderr", "oh\n"), stream("stdout", "z")}})
	})
	t.Run("large and small chunks keep their order and stream", func(t *testing.T) {
		big := strings.Repeat(`é"name": "stderr"`, 20000)
		s.run(t, `big = 'é"name": "stderr"' * 20000
for text in ['a', big] + ['b' * 999] * 40: print(text, flush=True)
print(big, file=sys.stderr)`).OK(J{"outputs": []J{
			stream("stdout", "a\n"+big+"\n"+strings.Repeat(strings.Repeat("b", 999)+"\n", 40)), stream("stderr", big+"\n"),
		}})
		r := s.run(t, "'y' * 50000")
		r.OK(J{"outputs.0.data.text/plain": "'" + strings.Repeat("y", 50000) + "'", "outputs.0.execution_count": r.Int("data.execution_count")})
	})
	t.Run("an exception", func(t *testing.T) {
		s.run(t, "print('before'); 1/0").OK(J{"status": "error", "outputs.0.text": "before\n", "outputs.1.ename": "ZeroDivisionError", "outputs.1.evalue": "division by zero"})
		s.run(t, "%no_such_magic").OK(J{"status": "error"})
		s.run(t, "raise ValueError('v' * 600_000)").OK(J{"status": "error", "outputs.0.ename": "ValueError"}).Has("data.outputs.0.traceback.0", "left out")
	})
	t.Run("a plot is a PNG", func(t *testing.T) {
		r := s.run(t, "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);").OK(J{"status": "ok"})
		png, err := base64.StdEncoding.DecodeString(r.Text(last(r) + ".data.image/png"))
		if err != nil || !strings.HasPrefix(string(png), "\x89PNG") {
			t.Errorf("no PNG (%v) in %.500s", err, r.Body)
		}
	})
	t.Run("clear_output", func(t *testing.T) {
		s.prints(t, "from IPython.display import clear_output\nprint('a'); clear_output(); print('b')", "b\n")
		s.prints(t, "for i in range(3): print(i); clear_output(wait=True)", "2\n")
	})
	t.Run("update_display_data", func(t *testing.T) {
		s.run(t, "h = display(1, display_id=True); print('x'); h.update('w' * 50000); h.update(3)").
			OK(J{"outputs": []J{{"output_type": "display_data", "data": J{"text/plain": "3"}, "metadata": J{}}, stream("stdout", "x\n")}})
		s.run(t, "h.update(4)").OK(J{"outputs.0.output_type": "display_data", "outputs.0.data.text/plain": "4"})
	})
	t.Run("help comes back", func(t *testing.T) {
		s.run(t, "len?").OK().Has("data.outputs.0.data.text/plain", "number of items")
	})
	t.Run("subprocesses", func(t *testing.T) {
		s.prints(t, "import os\nfor i in range(20): print('a'); os.system('echo b')", strings.Repeat("a\nb\n", 20))
		s.run(t, "_ = os.system('echo oh >&2')").OK(J{"outputs": []J{stream("stderr", "oh\n")}})
		s.run(t, "!echo bang").OK().Has("data.outputs.0.text", "bang")
		s.prints(t, "import subprocess\n_ = subprocess.run(['cat'], input=('€' * 100000).encode(), stdout=sys.stdout)", strings.Repeat("€", 100000))
		s.prints(t, "import multiprocessing as m\nwith m.get_context('fork').Pool(2) as p: print(p.map(abs, [-1, -2]))", "[1, 2]\n")
	})
	t.Run("bytes that are not UTF-8", func(t *testing.T) {
		s.prints(t, `print(os.fsdecode(b'a\xffb'))`, "a\uFFFDb\n")
	})
	t.Run("a message too large for the host is said to be left out", func(t *testing.T) {
		r := s.run(t, "display({'text/plain': 'x' * (33 << 20)}, raw=True); print('after')").OK(J{"status": "ok", "outputs.0.text": "after\n"})
		r.Has(last(r)+".text", "left out", "32 MiB")
	})
}

func TestOutputLimits(t *testing.T) {
	s := session{start(t, "spare = false\nmax_output = \"200KiB\"\ninterrupt_grace = \"60s\""), "limits"}
	t.Run("endless printing is bounded", func(t *testing.T) {
		s.run(t, "kept = 1").OK()
		r := s.timesOut(t, "print('1\\n' * 110000, end='', flush=True); BEGUN\nwhile True: print(1)").Has("hint", "left out", "max_output")
		if text := r.Text("data.outputs.0.text"); len(r.Body) > 250<<10 || !strings.HasPrefix(text, "1\n1\n") {
			t.Errorf("the reply has %d bytes, and starts with %.20q", len(r.Body), text)
		}
		s.prints(t, "print(kept)", "1\n")
	})
	t.Run("one huge print keeps its start, and the error after it", func(t *testing.T) {
		r := s.run(t, "print('é\\0' * 1_000_000); 1/0").OK(J{"outputs.1.ename": "ZeroDivisionError"}).Has("data.outputs.0.text", "é\x00é\x00")
		if strings.Contains(r.Text("data.outputs.0.text"), "\uFFFD") {
			t.Error("the cut split a character")
		}
	})
	t.Run("outputs are counted", func(t *testing.T) {
		s.run(t, "for i in range(1010): display(i)").OK(J{"outputs.999.data.text/plain": "999"}).Has("data.outputs.1000.text", "in 10 messages")
	})
}
