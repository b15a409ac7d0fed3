package jq_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/jq"
)

const data = `{"z":1,"users":[{"name":"Zoé","age":30,"tags":["a","b"]},{"name":"al","age":25.5,"tags":[]},{"name":"Bo","age":30,"x":null}],"a":{"y":true,"b":"\t\u00e9\ud83d\ude00\"\u007f"},"n":[3,1,[2,[4]]]}`

// filters behave alike in jq 1.6 and 1.7.
const filters = `., .users[1].name, .["z"], .n[-1], .n[1:], .n[:-1], .a.b[1:3], .q.r, .n[9], [.z[]?], [.z.a?], [..], [.n[0,1]]
.users[] | select(.age > 26 and (.tags | not | not) or .name == "Bo") | {name, "t": .tags, (.name): 1, "k\(.age)": 2}
{b: (1,2), a: (3,4)}, [(1,2) + (10,20)], "\(1,2)-\(3,4)", (.z as $v | {$v}), [.[]][0]
.a.new = 1 | .z += 1 | .users[].age |= . * 2 | .q //= 5 | .n[5] = 0 | del(.users[0,2], .a.y) | .n[1:3] = ["x"] | .r.s[1].t = (1,2)
keys, keys_unsorted, (.a | to_entries, with_entries(.key += "!"), map_values(1), has("y"), length), . + {z: 2, b: 1}, . * {a: {c: 1}}
.users | sort_by(.age, .name), group_by(.age), unique_by(.age), min_by(.age), max_by(.age), (map(.age) | add, min, max, unique, reverse, any(. > 29), all), INDEX(.name)
[null, true, false, 0, -1, "a", "B", [], [0], {}, {a: 1}, {a: 0, b: 0}] | sort, map(type), map(tostring), map(tojson | fromjson), [.[] | scalars], [.[] | iterables]
.n | flatten, flatten(1), index(1), indices([3,1]), . - [1], contains([[2]]), inside([1]), first, last, nth(1), (.[0] | IN(1,3)), tostream, fromstream(tostream)
[paths], [leaf_paths], [paths(type == "array")], path(.n[1:]), getpath(["a","y"]), setpath(["a","q",1]; 0), delpaths([["n",0],["n",1]]), path(first(.n[]))
reduce .users[] as {$name, age: $years} ({}; .[$name] = $years), [foreach range(4) as $i (0; . + $i; [$i, .])], (.n as [$a, $b, [$c]] | $a + $c)
[[1], {"a": 2}][] as [$a] ?// {$a} | $a
[range(2; 9; 3)], [range(3; 0; -1)], [limit(3; 1 | repeat(. * 2))], [1 | while(. < 9; . * 2)], (1 | until(. > 99; . * 3)), [first(empty)], isempty(empty), [2 | recurse(. * .; . < 99)]
def f($a; g): $a + g; def fib: if . < 2 then . else (. - 1 | fib) + (. - 2 | fib) end; f(1,2; 10), (15 | fib), [label $out | 1, 2, break $out, 3]
try error("x") catch ., try error({a: 1}) catch .a, try (1 + "a") catch ., try (.z | .[]) catch ., try .z.a catch ., try ({} | .[0]) catch ., (false, null) // 3, [(1, null, 2) // 3]
"a, b,c" | split(", "), . / ",", [splits(", *")], ascii_upcase, ltrimstr("a"), rtrimstr(1), startswith("a"), explode, (explode | implode), . * 2, indices(","), utf8bytelength
"test 12 é34" | test("T"; "i"), match("(?<n>\\d)(x)?"), [scan("\\d+")], capture("(?<w>[a-z]+) (?<d>\\d+)"), sub("(?<d>\\d)"; "<\(.d)>"), gsub("\\s"; ""), gsub("(?<=t)e"; "E"), test("t e s"; "x")
[1, "a\"b\t'", null, true] | @csv, @tsv, @sh, @json, @base64, (@base64 | @base64d), join("-"), @uri "q=\("a b&é")", ("<&>" | @html)
1e3, 1.5e300, 1e-5, 0.0001, 1e17, 1e15, 123456789012, 0.1 + 0.2, 5 % 3, -5 % 3, 7 / 2, -(1), ([3.7] | map(floor, ceil, round, sqrt)), pow(2; 10), (1000 | log10), infinite, [nan], ("1.5" | tonumber)
1e17 % 7, -1e17 % 7, 1700000000123456789 % 1000000000, 1e18 % 1e17
1425599507 | todate, gmtime, (gmtime | mktime), strftime("%A %d %B"), (todate | fromdate), ("10 March 2015" | strptime("%d %B %Y"))
walk(if type == "number" then . + 1 else . end | .) | .n, ([[1,2],[3]] | transpose, [combinations]), $ENV.TZ, env.TZ, ([1,3] | bsearch(3), bsearch(2)), [1 | truncate_stream([[0,1],2],[[0]])]
reduce range(40) as $i ({}; .["k\($i % 30)"] += $i) | . as $old | (.k3 = 0 | .new = 1 | .k3), $old.k3, length, ([.[] as $v | .k1 = $v | .k1] | add), .
[1] + [2] + [3] + [4] | . + [5] | [. + [6], . + [7], .[:2] + [8], .], ([[1],[2]] | (.[0][0], ., .[0][0][0]) |= [., .])
1, error("stop"), 2
.users[0] | .[0]
nosuch(1)
$nosuch
{a:
path(1)
.z.a // 3`

func TestAgainstJQ(t *testing.T) {
	base := cmdtest.Case{Stdin: data + "\n", Files: map[string]string{"a": "1 [2]\n\"x\"", "b": "null\n", "f": ".z # note", "bad": "1 {"}}
	cases := cmdtest.Lines(base, "jq .", "jq -S --tab .a", "jq --indent 1 .n", "jq -a .a.b", "jq -j .a.b", "jq -r .a[]", "jq -C .users[2],.n,.users[1].tags", "jq -s . a b", "jq -R . a b", "jq -Rs . a b",
		"jq -nc [inputs] a", "jq -c [.,input] a b", "jq -e . b", "jq -f f", "jq . bad", "jq . missing b", "jq -n --arg a 1 --argjson b [] --slurpfile c a --rawfile d a $a,$b,$c,$d,$ARGS.named",
		"jq -nc $ARGS --args a --jsonargs 1", "jq -n --argjson a { .", "jq -n --arg a", "jq --stream -c .", "jq -n --seq 1", "jq .+1 a", "jq input_filename a", "jq -n 1,halt_error(3)", "jq --nonsense .")
	for filter := range strings.SplitSeq(filters, "\n") {
		cases = append(cases, cmdtest.Case{Args: []string{"jq", "-c", filter}, Stdin: data})
	}
	cases = append(cases, cmdtest.Case{Args: []string{"jq", "-nc", "0 | localtime"}, Env: []string{"TZ=JST-9"}})
	cmdtest.Compare(t, jq.Commands(), cases)
}

func TestOwnAnswers(t *testing.T) {
	for _, c := range []struct{ line, stdin, want string }{
		{`jq -c .`, `[12345678901234567890, 1.0]`, "[12345678901234567890,1]\n"},
		{`jq -c '(.[] | select(. > 1)) |= empty'`, `[1,2,3,0]`, "[1,0]\n"},
		{`jq -c 'pick(.a), if .b then 1 end, [limit(0; 1)], (" x" | trim, gsub(""; "-"))'`, `{"a":1,"c":2}`, "{\"a\":1}\n{\"a\":1,\"c\":2}\n[]\n\"x\"\n\"- -x-\"\n"},
	} {
		if r := cmdtest.Run(t, jq.Commands(), cmdtest.Case{Args: cmdtest.Split(c.line), Stdin: c.stdin}); r.Stdout != c.want || r.Code != 0 {
			t.Errorf("%s: got %d %q %q, want %q", c.line, r.Code, r.Stdout, r.Stderr, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	for line, want := range map[string]string{
		`jq -n '"a" * 1e9'`: "Memory", `jq -n [range(1e9)]`: "Memory", `jq -n .[1e9]=1`: "Memory", `jq -n 'reduce range(99) as $i (1; [., .]) | tojson'`: "Memory",
		`jq -n '"a" | recurse(. + .) | empty'`: "Memory", `jq -n 'def f: try f; f'`: "CallDepth", `jq -n 'repeat(.) | empty'`: "LoopIterations", `jq -n 'reduce range(1e9) as $i ({}; .[$i | tostring] = 1)'`: "Memory",
		`jq -n 'def f: ` + strings.Repeat("(1, 2) | ", 50) + `f; f'`: "Memory",
		`jq -n 'reduce range(11000) as $i (1; [.]) | tojson'`:        "nested", `jq -n '"[" * 11000 | fromjson'`: "depth",
	} {
		limits := command.Limits{Memory: 2 << 20, LoopIterations: 400_000}
		if want != "Memory" {
			limits = command.Limits{LoopIterations: 20_000}
		}
		r := cmdtest.Run(t, jq.Commands(), cmdtest.Case{Args: cmdtest.Split(line), Limits: limits})
		if limit, ok := errors.AsType[*command.LimitError](r.Stopped); r.Code == 0 || ok && limit.Option != want || !ok && !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: got %d %v %q", line, r.Code, r.Stopped, r.Stderr)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for filter := range strings.SplitSeq(filters, "\n") {
		f.Add(filter, data)
	}
	bounded := jq.Commands()
	for i, cmd := range bounded {
		bounded[i].Run = func(c *command.Call) error {
			ctx, cancel := context.WithTimeout(c.Context, time.Second)
			defer cancel()
			c.Context = ctx
			return cmd.Run(c)
		}
	}
	f.Fuzz(func(t *testing.T, filter, input string) {
		args := []string{"jq", "--", filter}
		if r := cmdtest.Run(t, bounded, cmdtest.Case{Args: args, Stdin: input, Limits: command.Limits{LoopIterations: 100, CallDepth: 20, Memory: 8 << 20}}); r.Code == 0 && r.Stopped != nil {
			t.Errorf("succeeded after %v", r.Stopped)
		}
	})
}
