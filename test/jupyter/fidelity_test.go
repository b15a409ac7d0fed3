package jupyter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestLoneSurrogates(t *testing.T) {
	s := session{start(t, "spare = false"), "surrogates"}
	t.Run("in a print", func(t *testing.T) {
		s.prints(t, `print('total: 42'); print('\ud83d', '\ud83d\ude00', '\udcff'); print('end')`, "total: 42\n\uFFFD 😀 \uFFFD\nend\n")
		s.prints(t, `print('x' * 50000 + '\udfff')`, strings.Repeat("x", 50000)+"\uFFFD\n")
		s.run(t, `import sys; print('a\ud800', file=sys.stderr)`).OK(J{"outputs": []J{stream("stderr", "a\uFFFD\n")}})
	})
	t.Run("in an exception", func(t *testing.T) {
		s.run(t, `print('before'); raise ValueError('bad \ud83d')`).
			OK(J{"status": "error", "outputs.0.text": "before\n", "outputs.1.ename": "ValueError", "outputs.1.evalue": "bad \uFFFD"})
	})
	t.Run("in a result and a display", func(t *testing.T) {
		s.run(t, "class Odd:\n    def __repr__(self): return 'odd \\ud83d'\nOdd()").OK(J{"status": "ok", "outputs.0.data.text/plain": "odd \uFFFD"})
		s.run(t, `display({'application/json': {'\ud83d': ['\ud83d']}}, raw=True)`).
			OK(J{"status": "ok", "outputs.0.data.application/json": J{"\uFFFD": []string{"\uFFFD"}}})
	})
}

func TestWidgets(t *testing.T) {
	s := session{start(t, "spare = false"), "widgets"}
	if s.run(t, "import ipywidgets as w; from tqdm.auto import tqdm; from IPython.display import clear_output").At("data.status") != "ok" {
		harness.Missing(t, "ipywidgets and tqdm in the default Python")
	}
	const text = ".data.text/plain"
	t.Run("interact keeps what was printed before it", func(t *testing.T) {
		r := s.run(t, "print('results'); w.interact(lambda x: print('twice', 2 * x), x=3);").OK(J{"status": "ok", "outputs.0": stream("stdout", "results\n")})
		harness.Contains(t, string(r.Body), `twice 6\n`, "IntSlider(value=3")
	})
	t.Run("a widget clears only its own outputs", func(t *testing.T) {
		s.run(t, `a, b = w.Output(), w.Output()
print('cell')
with a: print('old')
with b:
    print('kept')
    with a: clear_output(wait=True)
print('more')
with a: print('new')`).OK(J{"outputs": []J{stream("stdout", "cell\n"), stream("stdout", "kept\n"), stream("stdout", "more\n"), stream("stdout", "new\n")}})
		s.prints(t, "print('one')\nwith a: print('gone')\na.clear_output(); print('two')", "one\ntwo\n")
		s.prints(t, "with a: print('gone')\nclear_output(); print('left')", "left\n")
	})
	t.Run("a bar reads as it ended", func(t *testing.T) {
		s.run(t, "for _ in tqdm(range(7), desc='a<b'): pass\nprint('done')").OK(J{"outputs.1": stream("stdout", "done\n"), "outputs.2": nil}).
			Has("data.outputs.0"+text, "a<b: 100%|██████████| 7/7")
		s.run(t, "for i in tqdm(range(4), mininterval=0): 1 / (i - 2)").OK(J{"status": "error"}).Has("data.outputs.0"+text, " 50%|", "2/4")
		s.run(t, "import asyncio\nfor _ in tqdm(range(2)): await asyncio.sleep(0)").OK().Has("data.outputs.0"+text, "100%")
	})
	t.Run("a bar that is closed or cleared is gone", func(t *testing.T) {
		s.prints(t, "for i in range(3):\n    print(i)\n    for _ in tqdm(range(1), leave=False): print('in')", "0\nin\n1\nin\n2\nin\n")
		s.prints(t, "for _ in tqdm(range(3)): pass\nclear_output(); print('clean')", "clean\n")
	})
	t.Run("any widget shows its last state, in later cells too", func(t *testing.T) {
		s.run(t, "p = w.IntProgress(max=9); display(p); p.value = 4").OK(J{"outputs.1": nil}).Has("data.outputs.0"+text, "value=4")
		s.run(t, "p.value = 9").OK().Has("data.outputs.0"+text, "value=9")
		s.run(t, "display(a); a.append_stdout('appended')").OK(J{"outputs.0" + text: "appended", "outputs.1": nil})
	})
}

func TestAKernelThatDiesLosesNoPrint(t *testing.T) {
	s := session{start(t, "spare = false"), "crashes"}
	s.run(t, "print('an earlier cell')").OK()
	s.run(t, "import os, sys; print('sent é', flush=True); print('last'); print('words', file=sys.stderr); os._exit(1)").
		OK(J{"outputs.0": stream("stdout", "sent é\nlast\n"), "outputs.1": stream("stderr", "words\n"), "outputs.2.ename": "KernelDied"})
	var lines strings.Builder
	for i := range 20000 {
		fmt.Fprintln(&lines, i)
	}
	s.run(t, "import ctypes\nfor i in range(20000): print(i, flush=i == 9000)\nctypes.string_at(0)").
		OK(J{"outputs.0": stream("stdout", lines.String())}).Has("message", "SIGSEGV")
}

func TestLateOutputThatOverflowsIsSaidTo(t *testing.T) {
	s := session{start(t, "spare = false"), "flood"}
	s.run(t, await+`import threading
def flood():
    wait_for('go')
    for _ in range(60): print('x' * (1 << 20), flush=True)
    open('flooded', 'w').close()
threading.Thread(target=flood).start()`).OK()
	harness.WriteFile(t, s.server.Workspace+"/go", "")
	harness.AwaitFile(t, s.server.Workspace, "flooded")
	s.prints(t, "print('mine')", "mine\n").Has("hint", "queue")
}
