package authoring_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheGoExample(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go", "sqlite3")
	example := filepath.Join(harness.Root(), "examples", "go-executor")
	succeeds(t, harness.Command(t, t.TempDir(), "plugin", "build", example))
	config := fmt.Sprintf("[plugins.sql]\npath = %q\n", example)
	s := harness.Start(t, harness.Options{Config: config})

	harness.WriteFile(t, filepath.Join(s.Workspace, "data", "menu.csv"), "item,price\ntea,3\ncafé,4\n")
	s.Post(t, "/v1/sql/import", J{"session_id": "s", "file": "menu.csv", "table": "menu"}).OK(J{"status": "ok"})
	s.Post(t, "/v1/sql/execute", J{"session_id": "s", "code": "select sum(price) as total from menu", "save_as": "total.csv"}).OK(J{"stdout": "total\n7\n"})
	if got := harness.ReadFile(t, s.Workspace, "reports", "total.csv"); got != "total\n7\n" {
		t.Errorf("the report holds %q", got)
	}
	s.Post(t, "/v1/code/execute", J{"language": "sqlite", "session_id": "s", "code": "select count(*) as n from menu"}).OK(J{"stdout": "n\n2\n"})
	s.Post(t, "/v1/code/execute", J{"language": "sql", "code": "select * from menu"}).OK(J{"status": "error"}).Has("data.stderr", "no such table")

	t.Run("files beyond its grants are out of reach", func(t *testing.T) {
		harness.WriteFile(t, filepath.Join(s.Workspace, "private.csv"), "a\n1\n")
		if err := os.Symlink("../private.csv", filepath.Join(s.Workspace, "data", "link.csv")); err != nil {
			t.Fatal(err)
		}
		s.Post(t, "/v1/sql/import", J{"session_id": "s", "file": "link.csv", "table": "t"}).Fails(403, "grants.read")
		s.Post(t, "/v1/sql/import", J{"session_id": "s", "file": "../private.csv", "table": "t"}).Fails(422, "file")
		s.Post(t, "/v1/sql/execute", J{"code": ".import " + s.Workspace + "/private.csv t"}).OK(J{"status": "error"}).Has("data.stderr", "safe mode")
	})

	t.Run("a stream goes on through a swap", func(t *testing.T) {
		// Far more than socket buffers hold, so it cannot end before the client reads on.
		const code = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 30000) select printf('%.1000c', '#') as line from n"
		response, err := http.DefaultClient.Do(s.Request(t, "POST", "/v1/sql/stream", J{"session_id": "s", "code": code}))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if report := s.Reload(t, config+"config.max_sessions = 8\n"); !strings.Contains(report, "sql") {
			t.Errorf("the plugin was not swapped: %s", report)
		}
		body, err := io.ReadAll(response.Body)
		const last = "event: exit\ndata: {\"status\":\"ok\",\"exit_code\":0,\"stderr\":\"\"}\n\n"
		if got := strings.Count(string(body), "#"); err != nil || got != 30000*1000 || !strings.HasSuffix(string(body), last) {
			t.Errorf("got %d bytes of rows and %v; the stream ends %q", got, err, body[max(0, len(body)-100):])
		}
	})

	s.Post(t, "/v1/sql/execute", J{"session_id": "s", "code": "select min(item) as m from menu"}).OK().Has("data.stdout", "café")
	s.Do(t, "DELETE", "/v1/sql/sessions/s", nil).OK()
	s.Do(t, "DELETE", "/v1/sql/sessions/s", nil).Fails(404, "no session")
}
