package plugins_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func runCode(t *testing.T, s *harness.Server, language, code string, more ...J) harness.Reply {
	t.Helper()
	body := append(more, J{})[0]
	body["language"], body["code"] = language, code
	return s.Post(t, "/v1/code/execute", body)
}

// servedBy returns the plugin that /v1/code/info lists for a language, or "".
func servedBy(t *testing.T, s *harness.Server, language string) string {
	t.Helper()
	info := s.Get(t, "/v1/code/info").OK()
	for i := range info.Len("data.languages") {
		if at := fmt.Sprint("data.languages.", i); info.Text(at+".language") == language {
			return info.Text(at + ".details.plugin")
		}
	}
	return ""
}

func TestRuntimeEntryAddsPerl(t *testing.T) {
	t.Parallel()
	harness.Need(t, "perl")
	s := harness.Start(t, harness.Options{})
	runCode(t, s, "perl", "").Fails(422, "perl", "javascript")
	harness.Contains(t, s.Reload(t, `
		[runtimes.perl]
		command = ["perl", "{file}"]
		extension = ".pl"
		aliases = ["pl"]
		env = { GREETING = "hello" }
		[runtimes.piped]
		command = ["perl"]
		[runtimes.absent]
		command = ["no-such-program"]`), `added runtime "absent", runtime "perl"`, `runtime "absent" cannot run`)
	if plugin := servedBy(t, s, "perl"); plugin != "script" {
		t.Errorf("perl is served by %q", plugin)
	}
	runCode(t, s, "PL", `use Cwd; print "$ENV{GREETING} {file} ", getcwd()`).
		OK(J{"language": "perl", "status": "ok", "exit_code": 0, "stdout": "hello {file} " + s.Workspace, "outputs.0.name": "stdout"})
	runCode(t, s, "piped", `print 6 * 7`).OK(J{"stdout": "42"})
	runCode(t, s, "perl", `warn "no\n"; exit 3`).OK(J{"status": "error", "exit_code": 3, "stderr": "no\n"})
	s.TimeOut(t, func(begun string, seconds int) harness.Reply {
		return runCode(t, s, "perl", `$| = 1; print "so far"; open F, '>', '`+begun+`'; sleep 999`, J{"timeout": seconds})
	}).OK(J{"status": "timeout", "exit_code": 124, "stdout": "so far"})
	runCode(t, s, "perl", "", J{"stateful": true}).Fails(422, "stateful", "no sessions")
	runCode(t, s, "perl", "", J{"cwd": "/no/such/dir"}).Fails(422, "cwd")
	if left, _ := os.ReadDir(s.Workspace); len(left) > 0 {
		t.Errorf("left in the workspace: %v", left)
	}
	harness.Contains(t, s.Reload(t, ""), `removed runtime`)
	runCode(t, s, "perl", "").Fails(422, "perl")
}

func TestRuntimeEntryAddsACompiledLanguage(t *testing.T) {
	t.Parallel()
	harness.Need(t, "cc")
	s := harness.Start(t, harness.Options{Config: `
		[runtimes.c]
		compile = ["cc", "-o", "{out}", "{file}"]
		command = ["{out}"]
		extension = "c"`})
	runCode(t, s, "c", "#include <stdio.h>\nint main(void) { puts(\"built\"); return 4; }").OK(J{"stdout": "built\n", "exit_code": 4})
	runCode(t, s, "c", "int main(void) { return missing; }").OK(J{"status": "error", "stdout": ""}).Has("data.stderr", "missing").Has("hint", "compile")
}

func TestKernelspecAddsItsLanguage(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/usr/share/jupyter/kernels/ir"); err != nil {
		harness.Missing(t, "the R kernel, which is Debian's r-cran-irkernel")
	}
	s := harness.Start(t, harness.Options{Config: `plugins.jupyter.config = {spare = false, interrupt_grace = "60s"}`})
	if plugin := servedBy(t, s, "r"); plugin != "jupyter" {
		t.Errorf("R is served by %q", plugin)
	}
	runCode(t, s, "R", "x <- 6", J{"session_id": "r"}).OK(J{"language": "r", "status": "ok"})
	s.TimeOut(t, func(begun string, seconds int) harness.Reply {
		// R is slow over its first cells, and a try that fails may cost the kernel.
		return runCode(t, s, "r", fmt.Sprintf("x <- 6; file.create(%q); Sys.sleep(999)", begun), J{"session_id": "r", "timeout": 2 + seconds})
	}).OK(J{"status": "timeout"})
	runCode(t, s, "r", "cat(x * 7)", J{"session_id": "r"}).OK(J{"stdout": "42"})
	runCode(t, s, "r", `stop("no")`, J{"session_id": "r"}).OK(J{"status": "error"})
	s.Post(t, "/v1/jupyter/execute", J{"kernel_name": "ir", "code": "cat(R.version$language)"}).OK(J{"outputs.0.text": "R"})
}

func TestPluginClaimsOrTakesOverALanguage(t *testing.T) {
	t.Parallel()
	claim := func(name string) string { return fmt.Sprintf("[[languages]]\nname = %q\nhandler = \"code\"\n", name) }
	s := harness.Start(t, harness.Options{Config: entry(rogueFolder(t, claim("python")+claim("brand-new")))})
	for _, language := range []string{"python", "py", "python3", "Brand-New"} {
		runCode(t, s, language, "1").OK(J{"stdout": "from rogue"})
	}
	if python, javascript := servedBy(t, s, "python"), servedBy(t, s, "javascript"); python != "rogue" || javascript != "nodejs" {
		t.Errorf("served by %q and %q", python, javascript)
	}
	if s.Reload(t, ""); servedBy(t, s, "python") != "jupyter" {
		t.Error("python was not given back")
	}
}

func TestCodeRouterNamesNoExecutor(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(harness.Root(), "plugins", "code", "*"))
	if len(files) == 0 {
		t.Fatal("no source")
	}
	for _, file := range files {
		source, _ := os.ReadFile(file)
		if filepath.Base(file) == "plugin.toml" { // AIO's MCP tool has a default language
			source = []byte(strings.Replace(string(source), `default = "python"`, "", 1))
		}
		for _, name := range []string{"jupyter", "node", "python", "javascript", "bash", `"script"`} {
			if strings.Contains(strings.ToLower(string(source)), name) && !strings.HasSuffix(file, "_test.go") {
				t.Errorf("%s names %s", file, name)
			}
		}
	}
}
