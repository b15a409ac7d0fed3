package nodejs_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestLoneSurrogates(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	const code = `console.log('total: 42'); console.log('\ud83d'); throw new Error('bad \ude00')`
	want := J{"status": "error", "stdout": "total: 42\n\uFFFD\n", "outputs.2.evalue": "bad \uFFFD"}
	s.run(t, code).OK(want).Has("data.stderr", "bad \uFFFD")
	session := s.session(t)
	session.run(t, code).OK(want).Has("data.stderr", "bad \uFFFD")
	session.gives(t, `({[Symbol.for('nodejs.util.inspect.custom')]: () => 'odd \ud83d'})`, "odd \uFFFD")
}

func TestImportsStayCurrent(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	t.Run("a module's variable", func(t *testing.T) {
		files := J{"files": J{"count.mjs": "export let count = 0; export function add() { count++ }"}}
		const code = "import {count, add} from './count.mjs'; add(); console.log(count)"
		s.run(t, code, files).OK(J{"stdout": "1\n"})
		throws(t, s.run(t, code+"; count = 5", files), "TypeError", "constant")
		session := s.session(t)
		session.run(t, code, files).OK(J{"stdout": "1\n"})
		session.run(t, code).OK(J{"stdout": "2\n"})
		session.gives(t, "add(); count", "3")
		session.gives(t, "import {count as setTimeout} from './count.mjs'; setTimeout + typeof globalThis.setTimeout", "'3function'")
	})
	t.Run("a file that is sent again", func(t *testing.T) {
		session := s.session(t)
		for _, n := range []string{"1", "2", "3"} {
			files := J{"main.mjs": "export {n} from './n.mjs'", "n.mjs": "export const n = " + n, "c.cjs": "exports.c = " + n}
			session.run(t, "import {n} from './main.mjs'; import {c} from './c.cjs'; console.log(n, c, require('./c.cjs').c)", J{"files": files}).
				OK(J{"stdout": n + " " + n + " " + n + "\n", "stderr": ""})
		}
	})
}
