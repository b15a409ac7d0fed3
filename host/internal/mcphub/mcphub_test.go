package mcphub

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// outline puts a result on one line.
func outline(r *mcp.CallToolResult) string {
	var parts []string
	if r.IsError {
		parts = append(parts, "error")
	}
	for _, content := range r.Content {
		switch c := content.(type) {
		case *mcp.TextContent:
			parts = append(parts, c.Text)
		case *mcp.ImageContent:
			parts = append(parts, c.MIMEType+" "+string(c.Data))
		}
	}
	if r.StructuredContent != nil {
		parts = append(parts, "structured")
	}
	return strings.Join(parts, " | ")
}

func TestResultOf(t *testing.T) {
	for _, c := range []struct {
		status           int
		kind, body, want string
	}{
		{200, "", `{"success":true,"message":"Operation successful","data":{"n":9007199254740993,"s":"<"}}`, `{"n":9007199254740993,"s":"<"} | structured`},
		{200, "", `{"success":true,"message":"Saved","data":"a\nb","hint":"Look"}`, "a\nb | Saved | Look"},
		{200, "", `{"success":true,"message":"Operation successful","data":null}`, "Operation successful"},
		{200, "", `{"success":false,"message":"No file","data":{"errno":2}}`, `error | No file | {"errno":2} | structured`},
		{200, "", `[{"image/png":"UE5H\n","image/jpeg":"SlBH"},{"image/jpeg":"SlBH"}]`,
			`[{"image/jpeg":"[image 1]","image/png":"[image 1]"},{"image/jpeg":"[image 2]"}] | image/png PNG | image/jpeg JPG`},
		{200, "", `[{"image/png":"not base64"}]`, `[{"image/png":"not base64"}]`},
		{200, "image/png", "PNG", "[image 1] | image/png PNG"},
		{500, "text/plain", "42 things", "error | 42 things"},
		{204, "", "", "The tool's reply is empty, with status 204."},
		{200, "application/zip", "\xff", `error | the tool's reply is 1 bytes of "application/zip", which is neither text nor a PNG or JPEG image`},
	} {
		if got := outline(resultOf(c.status, c.kind, []byte(c.body))); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.body, got, c.want)
		}
	}
}

func TestResultsAreBounded(t *testing.T) {
	long := "start" + strings.Repeat("é", maxString) + "end"
	body, _ := json.Marshal(map[string]any{"a": long, "plots": slices.Repeat([]any{map[string]string{"image/png": "UE5H"}}, maxImages+1)})
	r := resultOf(200, "", body)
	shown := r.Content[0].(*mcp.TextContent).Text
	if len(r.Content) != 1+maxImages || len(shown) > maxString+1000 || !json.Valid([]byte(shown)) || strings.Contains(shown, `\ufffd`) {
		t.Errorf("%d parts, and a text of %d bytes", len(r.Content), len(shown))
	}
	for _, want := range []string{`"start`, "bytes left out", `end"`, "at most 16 images"} {
		if !strings.Contains(shown, want) {
			t.Errorf("the text lacks %s", want)
		}
	}

	body, _ = json.Marshal(map[string]any{"many": slices.Repeat([]string{long}, 10)})
	r = resultOf(200, "", body)
	if shown = r.Content[0].(*mcp.TextContent).Text; len(shown) > maxText+100 || !utf8.ValidString(shown) || r.StructuredContent != nil {
		t.Errorf("a text of %d bytes, and structured content of type %T", len(shown), r.StructuredContent)
	}
}

func TestPrefixedNamesFitAndDiffer(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"a_b", "a.b", "a/b", "aéb", strings.Repeat("x", 70), strings.Repeat("x", 71)} {
		got := prefixed("s", name)
		if seen[got] || len(got) > maxName || unfitForName.MatchString(got) || !strings.HasPrefix(got, "s__") {
			t.Errorf("%q is listed as %q", name, got)
		}
		seen[got] = true
	}
}

func TestOnlyIdleSessionsExpireOrGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := &sessionTable{limit: 2, idle: time.Hour, byID: map[string]*session{}}
		listening, _ := table.add("listening")
		table.use("listening")
		idle, _ := table.add("idle")
		if _, err := table.add("new"); err != nil || idle.alive.Err() == nil {
			t.Fatalf("the idle session did not give way: %v", err)
		}
		table.use("new")
		if _, err := table.add("extra"); err == nil {
			t.Error("a session beyond the limit was admitted")
		}
		if time.Sleep(2 * time.Hour); listening.alive.Err() != nil {
			t.Error("a session in use has ended")
		}
		table.leave(listening)
		if time.Sleep(2 * time.Hour); table.use("listening") != nil {
			t.Error("an idle session has lasted")
		}
	})
}
