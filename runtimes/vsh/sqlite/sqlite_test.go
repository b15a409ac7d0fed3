package sqlite_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/sqlite"
	"github.com/sandhost/sandhost/workspace"
)

const setUp = `CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, score REAL);
INSERT INTO t(name, score) VALUES('Zoë "Z", it''s', 1.5), ('', NULL), ('a|b', -2); -- a comment;
CREATE TABLE "order"(a, b AS (a + 1)); INSERT INTO "order" VALUES(1); CREATE INDEX by_name ON t(name);
CREATE TRIGGER log AFTER DELETE ON t BEGIN
  INSERT INTO "order" VALUES(old.id);
END; /* another;
one */
`

func commands() []command.Command { return sqlite.Commands(sqlite.Options{}) }

func sql(args ...string) cmdtest.Case {
	return cmdtest.Case{Args: append([]string{"sqlite3"}, args...)}
}

func TestItPrintsWhatTheRealCommandDoes(t *testing.T) {
	base := cmdtest.Case{Stdin: setUp + "SELECT * FROM t; SELECT 1 WHERE 0;\nSELECT count(*) AS n\nFROM t"}
	var cases []cmdtest.Case
	for _, options := range strings.Split("-list,-header -separator ; -nullvalue - -newline #,-csv -header,-tabs,-json,-line,-column,-column -header,-table,-markdown,--box,-quote -header", ",") {
		cases = append(cases, cmdtest.Lines(base, "sqlite3 "+options)...)
	}
	files := map[string]string{"in.csv": "x,y z\r\n1,\"a,\"\"b\"\"\nc\"\r\n2\n3,4,5", "more.sql": "SELECT 'read';\n.print a \"b\\tc\"\n"}
	for _, script := range []string{
		".tables\n.indexes\n.schema\n.schema t", ".dump", ".mode csv\n.headers on\n.once out.csv\nSELECT * FROM t;\nSELECT 1;", ".mode insert new\nSELECT id, x'00ff', NULL FROM t;",
		".import --csv in.csv new\n.schema new\n.mode table\nSELECT * FROM new;", ".mode csv\nCREATE TABLE u(a INT, b);\n.import --skip 1 in.csv u\n.mode column\nSELECT typeof(a), b FROM u;",
		".read more.sql\n.output out\nSELECT 1;\n.output\nSELECT 2;\n.exit 3\nSELECT 4;", "SELECT nothing;\nSELECT 1;", ".bail on\nINSERT INTO t(id) VALUES(1);\nSELECT 1;", ".nonsense\nSELECT 1;",
		"DELETE FROM t; SELECT * FROM \"order\"; SELECT \"text\", 'ab' REGEXP '^a', sum(value) FROM generate_series(1, 9); PRAGMA foreign_keys;",
		"CREATE TEMP TRIGGER r AFTER INSERT ON t BEGIN SELECT 1; END;\nCREATE TABLE trigger(a); CREATE TABLE u(b); CREATE TABLE v(c);\n.dump u v",
		"CREATE VIRTUAL TABLE f USING fts5(x); INSERT INTO f VALUES('a b'), ('c'); SELECT * FROM f('b');",
	} {
		cases = append(cases, cmdtest.Case{Args: []string{"sqlite3"}, Stdin: setUp + script + "\n", Files: files})
	}
	cases = append(cases, sql(":memory:", "SELECT 1", ".mode json", "SELECT 'a\n\\' AS b"), sql("", "SELECT 1; oops", "SELECT 2"), sql("-cmd", ".mode line", "", "SELECT 1"), sql("-nonsense"), sql("no/db", "SELECT 1"))
	cmdtest.Compare(t, commands(), cases)
}

func TestDatabasesAreVirtualFiles(t *testing.T) {
	r := cmdtest.Run(t, commands(), sql("a b?.db", setUp, "VACUUM; VACUUM INTO 'copy'; ATTACH 'other' AS o; CREATE TABLE o.u AS SELECT 7;", ".backup saved", ".backup o saved2", ".once dump", ".dump"))
	if r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	for want, c := range map[string]cmdtest.Case{
		"3\n": sql("a b?.db", "SELECT count(*) FROM t"), "6\n": sql("file:copy?mode=ro", "SELECT sum(id) FROM t"), "7\n": sql("other", "SELECT * FROM u"),
		"8\n": sql("saved2", "SELECT 1 + (SELECT * FROM u)"), "ok\n": sql("saved", "SELECT 'ok' FROM t LIMIT 1"), "1|2\n": sql("new", ".read dump", `SELECT * FROM "order"`), "": sql("-readonly", "other", "DELETE FROM u RETURNING 1"),
	} {
		if got := r.Then(t, commands(), c); got.Stdout != want {
			t.Errorf("%q: got %q %s", c.Args, got.Stdout, got.Stderr)
		}
	}
}

func TestItReadsADatabaseWithAWriteAheadLog(t *testing.T) {
	name := filepath.Join(t.TempDir(), "db")
	if err := exec.Command("sqlite3", name, "PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 5").Run(); err != nil {
		cmdtest.Missing(t, "sqlite3")
	}
	data, _ := os.ReadFile(name)
	c := sql("db", "INSERT INTO t VALUES(1); SELECT count(*) FROM t")
	c.Files = map[string]string{"db": string(data)}
	if r := cmdtest.Run(t, commands(), c); r.Stdout != "2\n" {
		t.Errorf("got %q %s", r.Stdout, r.Stderr)
	}
}

func TestNothingReachesTheHostsDisk(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{dir + "/db", "file:" + dir + "/db?vfs=os", "file:" + dir + "/db?vfs="} {
		const write = "; CREATE TABLE o.t(a)"
		cmdtest.Run(t, commands(), sql(name, "CREATE TABLE t(a)"))
		for _, text := range []string{
			"ATTACH 'NAME' AS o" + write, `ATTACH "NAME" AS o` + write, "ATTACH '' || 'NAME' AS o" + write, "ATTACH (SELECT 'NAME') AS o" + write,
			"VACUUM INTO 'NAME'", "VACUUM INTO '' || 'NAME'", ".open NAME\nCREATE TABLE t(a)", ".backup NAME", ".output NAME", "SELECT writefile('NAME', 'x')",
		} {
			text = strings.ReplaceAll(text, "NAME", name)
			r := cmdtest.Run(t, commands(), sql("db", text))
			if made, _ := os.ReadDir(dir); len(made) > 0 || r.Code == 0 {
				t.Fatalf("%s: exit code %d, and the host has %v", text, r.Code, made)
			}
		}
	}
}

const endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) "

func TestMemoryIsCapped(t *testing.T) {
	for _, text := range []string{"SELECT length(randomblob(1e8))", "CREATE TABLE t AS " + endless + "SELECT zeroblob(1e5) FROM c", endless + "SELECT x, zeroblob(1e5) FROM c ORDER BY -x"} {
		if r := cmdtest.Run(t, sqlite.Commands(sqlite.Options{Memory: 4 << 20}), sql("", text)); r.Code == 0 || !strings.Contains(r.Stderr, "Memory") {
			t.Errorf("%s: %d %s", text, r.Code, r.Stderr)
		}
	}
}

func TestDeepNestingIsAnError(t *testing.T) {
	for _, text := range []string{
		"SELECT " + strings.Repeat("(SELECT ", 5000) + "1" + strings.Repeat(")", 5000),
		"SELECT json('" + strings.Repeat("[", 5000) + "')",
		"CREATE TABLE t(a); CREATE TRIGGER r AFTER INSERT ON t BEGIN INSERT INTO t VALUES(1); END; PRAGMA recursive_triggers = 1; INSERT INTO t VALUES(1)",
		".read self",
	} {
		c := sql("", text)
		c.Files = map[string]string{"self": ".read self\n.read self\n"}
		if r := cmdtest.Run(t, commands(), c); r.Code != 1 || r.Stderr == "" {
			t.Errorf("%.40s: %d %s", text, r.Code, r.Stderr)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAnEndlessQueryStops(t *testing.T) {
	invoke := func(ctx context.Context, stdin io.Reader, stdout writerFunc) int {
		budget, ctx := command.NewBudget(ctx, command.Limits{})
		return commands()[0].Invoke(&command.Call{
			Context: ctx, Args: []string{"sqlite3"}, Stdin: stdin, Stdout: stdout, Stderr: io.Discard, FS: workspace.NewMemory(workspace.MemoryLimits{}), Dir: "/", Budget: budget,
		})
	}
	if code := invoke(t.Context(), strings.NewReader(endless+"SELECT x FROM c"), func([]byte) (int, error) { return 0, syscall.EPIPE }); code != 141 {
		t.Errorf("without a reader, exit code %d", code)
	}
	// The first row is long enough to be written at once, and no second ever comes.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if code := invoke(ctx, strings.NewReader(endless+"SELECT hex(zeroblob(5000)) FROM c WHERE x = 1"), func(p []byte) (int, error) { go cancel(); return len(p), nil }); code == 0 {
		t.Error("it ended by itself")
	}
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	shared := commands()
	r := cmdtest.Run(t, shared, sql("db", "CREATE TABLE t AS SELECT 0 AS n"))
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() { r.Then(t, shared, sql("db", strings.Repeat("UPDATE t SET n = n + 1;", 25))) })
	}
	writers.Wait()
	if got := r.Then(t, shared, sql("db", "SELECT n FROM t")); got.Stdout != fmt.Sprintln(100) {
		t.Errorf("got %q %s", got.Stdout, got.Stderr)
	}
}
