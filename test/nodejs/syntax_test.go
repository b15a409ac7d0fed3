package nodejs_test

import (
	"strings"
	"testing"
)

// moduleCases each print one line, as a script and as a cell.
var moduleCases = []struct{ code, want string }{
	{`import p, {sep as slash, "delimiter" as colon,} from "node:path"; console.log(p.sep, slash, colon)`, "/ / :"},
	{"console.log(ns.a, d)\nimport d, * as ns from './m.mjs'", "1 2"},
	{`import data from './d.json' with {type: 'json'}; console.log(data.n)`, "3"},
	{`import{value}from'local-package';console.log(value, require('global-package').value, (await import('./m.mjs')).a)`, "local global 1"},
	{"import './m.mjs'\n[4].forEach(n => console.log(n))", "4"},
	{"// import a from 'no'\n/* import b from 'no' */ console.log(`\\`import c from 'no' ${`import('no')`}`, \"import('no')\")", "`import c from 'no' import('no') import('no')"},
	{"if (1) /'/.test(''); var i = 4; i++ / 2; import {EOL} from 'os'; console.log(/[/']import(x)/.source, EOL.length / 1)", "[/']import(x) 1"},
	{"console.log(`${(await import('path')).sep}`)", "/"},
	{`var o = {import(x) { return x }, export: 2}; console.log(o.import(1), o.export, new (class { import() { return 3 } })().import())`, "1 2 3"},
	{`console.log(import.meta.dirname === process.cwd(), import.meta.resolve('./m.mjs') === new URL('m.mjs', import.meta.url).href)`, "true true"},
	{"export const e = 5\nexport default function named() { return 6 }\nexport {e as f}\nexport * from 'os'\nconsole.log(e, named())", "5 6"},
	{"#!/usr/bin/env node\nexport default {a: 1}\nconsole.log('ran')", "ran"},
	{`import {createRequire} from 'module'; const require = createRequire(import.meta.url), __dirname = 1; console.log(require('./d.json').n)`, "3"},
}

var moduleFiles = J{"m.mjs": "export const a = 1; export default 2", "d.json": `{"n": 3}`}

var syntaxTests = map[string]func(*testing.T, server){
	"ModuleSyntaxInScripts": func(t *testing.T, s server) {
		for _, c := range moduleCases {
			s.run(t, c.code, J{"files": moduleFiles}).OK(J{"status": "ok", "stdout": c.want + "\n"})
		}
	},
	"ModuleSyntaxInSessions": func(t *testing.T, s server) {
		session := s.session(t)
		for _, c := range moduleCases {
			session.run(t, c.code, J{"files": moduleFiles}).OK(J{"status": "ok", "stdout": c.want + "\n"})
		}
		session.gives(t, "slash + ns.a", "'/1'")
	},
	"BadImports": func(t *testing.T, s server) {
		session := s.session(t)
		throws(t, session.run(t, `import {absent} from 'os'`), "SyntaxError", "export named 'absent'")
		throws(t, session.run(t, `import 'absent'`), "Error", "ERR_MODULE_NOT_FOUND")
		throws(t, session.run(t, "\nimport {a b} from 'os'"), "SyntaxError", "line 2")
	},
	"LargeCode": func(t *testing.T, s server) {
		code := "import os from 'os'; console.log('" + strings.Repeat("x", 2<<20) + "'.length)"
		s.run(t, code).OK(J{"stdout": "2097152\n"})
		s.session(t).run(t, code).OK(J{"stdout": "2097152\n"})
	},
}
