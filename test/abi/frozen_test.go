package abi_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

const frozen = "testdata/frozen-v1"

// patience only keeps a broken script from hanging.
const patience = time.Minute

func TestFrozenPluginIsUnchanged(t *testing.T) {
	for name, want := range map[string]string{
		"plugin.wasm": "13e0a5a387bd7d095f0255b331fb602d3b46faff614325284d3a2db4ac03c485",
		"plugin.toml": "89a0208c57770ae37ad4501973e21300a9f93eac28c9e0e8ed38d4ec9eda150f",
	} {
		data, err := os.ReadFile(filepath.Join(frozen, name))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != want {
			t.Errorf("%s has the SHA-256 %s; restore it, as it stands for plugins that nobody can rebuild", name, got)
		}
	}
}

const relayConfig = `
[limits]
kill_grace = "10ms"
[plugins.relay]
path = %q
preload = true
config.wire = %t
[plugins.streamed]
path = %[4]q
config.wire = %[2]t
[runtimes.peer]
command = [%[3]q, "peer"]
[runtimes.built]
compile = ["echo", "compile", "{word}"]
command = ["echo", "run"]
extension = ".b"
description = "Has two steps."
[runtimes.missing]
command = ["no-such-program"]
[runtimes.repl]
command = ["cat"]
repl = "run {file} {marker}"
[runtimes.frozen]
family = "kernel"
language = "frozen"
command = ["echo", "{connection_file}"]
`

func TestFrozenPluginStillWorks(t *testing.T) {
	harness.Need(t, "bash", "stty", "mkfifo")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for transport, wire := range map[string]bool{"extism": false, "wire": true} {
		t.Run(transport, func(t *testing.T) {
			folder := filepath.Join(harness.Root(), "test", "abi", frozen)
			r := relay{harness.Start(t, harness.Options{Config: fmt.Sprintf(relayConfig, folder, wire, self, streamedRelay(t))}), wire}
			for _, s := range loadScripts(t) {
				t.Run(s.name, func(t *testing.T) { r.play(t, s) })
			}
		})
	}
}

// streamedRelay returns the folder of the frozen module under a manifest whose route streams its body.
func streamedRelay(t *testing.T) string {
	dir := t.TempDir()
	for from, name := range map[string]string{frozen + "/plugin.wasm": "plugin.wasm", "testdata/streamed.toml": "plugin.toml"} {
		harness.CopyFile(t, from, filepath.Join(dir, name))
	}
	return dir
}

// relay is a server that has the frozen plugin.
type relay struct {
	*harness.Server
	wire bool
}

// response is what the client saw.
type response struct {
	Status   int      `json:"status"`
	Header   string   `json:"header"`
	Body     string   `json:"body"`
	JSON     any      `json:"json"`
	Messages []string `json:"messages"`
}

func (r relay) play(t *testing.T, s script) {
	later := r.encode(s.later, "")
	calls := r.encode(s.first, later)
	var got response
	switch s.name {
	case "loaded":
	case "websocket", "attach":
		got = r.converse(t, url.Values{"key": {s.name}, "calls": {calls}, "later": {later}}, "ping")
	case "feed":
		got = r.converse(t, url.Values{"key": {s.name}, "calls": {calls}, "later": {later}}, "ping", `<"b">`, `<"a\n">`)
	case "language":
		got = r.post(t.Context(), t, "/v1/code/execute", harness.J{"language": "rly", "code": calls, "timeout": 7, "cwd": "there", "session_id": "mine"})
	case "receive":
		got = r.post(t.Context(), t, "/v1/streamed?"+url.Values{"calls": {calls}}.Encode(), harness.J{"is": "the body"})
	case "messages":
		got = r.postMessages(t, calls)
	case "parts":
		got = r.postForm(t, calls)
	case "base64":
		got = r.post(t.Context(), t, "/v1/decoded", harness.J{"calls": calls, "data": "aGVsbG8="})
	case "sandboxes", "sandbox_options":
		got = postArchive(t, confinedRelay(t, r.wire), calls)
	case "memory":
		got = postArchive(t, confinedRelayAt(t, harness.GVisor, r.wire, "[templates.plain]", `isolation = "namespace"`), calls)
	case "images":
		got = postArchive(t, relayWithBuilds(t, r.wire), calls)
	case "cancel":
		ctx, leave := context.WithCancel(t.Context())
		left := make(chan response)
		go func() { left <- r.post(ctx, t, "/v1/relay/run/cancel", harness.J{"calls": calls}) }()
		r.AwaitLog(t, "the client may leave")
		leave()
		<-left
	default:
		got = r.post(t.Context(), t, "/v1/relay/run/"+s.name+"?page=2", harness.J{"calls": calls, "later": later})
	}
	transcript := got.JSON
	if at(transcript, "results") == nil {
		if got.Status >= 400 {
			t.Fatalf("the server answered %d %s", got.Status, got.Body)
		}
		transcript = r.stored(t, s.name)
	}
	r.compare(t, s.first, transcript, got)
	if s.later != nil && !t.Failed() {
		r.compare(t, s.later, r.stored(t, "later-"+s.name), got)
	}
}

// encode returns the calls among steps, with the calls of a later task as a JSON string for $LATER.
func (r relay) encode(steps []step, later string) string {
	calls := slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return !s.isCall() })
	quoted, _ := json.Marshal(later)
	for i := range calls {
		calls[i].Payload = strings.ReplaceAll(calls[i].Payload, "$LATER", string(quoted))
	}
	text, _ := json.Marshal(calls)
	return r.localize(string(text))
}

func (r relay) localize(text string) string {
	return strings.NewReplacer("$DIR", r.Dir, "$USERHOME", r.Home, "$ISOLATION", r.Isolation, "$URL", r.URL).Replace(text)
}

// post does without the harness's client, as these replies are not the contract's.
func (r relay) post(ctx context.Context, t *testing.T, path string, body harness.J) response {
	client := http.Client{Timeout: patience}
	reply, err := client.Do(r.Request(t, "POST", path, body, "X-Frozen", "yes").WithContext(ctx))
	var data []byte
	if err == nil {
		defer reply.Body.Close()
		data, err = io.ReadAll(reply.Body)
	}
	if err != nil {
		if ctx.Err() == nil {
			t.Errorf("POST %s: %v", path, err)
		}
		return response{}
	}
	return response{Status: reply.StatusCode, Header: reply.Header.Get("X-Frozen"), Body: string(data), JSON: decode(data)}
}

// converse sends messages on a WebSocket, and reads until the server closes it.
func (r relay) converse(t *testing.T, query url.Values, messages ...string) (got response) {
	conn, reply, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(r.URL, "http")+"/v1/relay/socket?"+query.Encode(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	for _, message := range messages {
		err = cmp.Or(err, conn.WriteMessage(websocket.TextMessage, []byte(message)))
	}
	for err == nil {
		var kind int
		var message []byte
		if kind, message, err = conn.ReadMessage(); err == nil {
			got.Messages = append(got.Messages, map[int]string{websocket.TextMessage: "text ", websocket.BinaryMessage: "binary "}[kind]+string(message))
		}
	}
	if !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
		t.Errorf("the WebSocket ended with %v", err)
	}
	return got
}

// stored waits for the transcript of a task that could not reply with it.
func (r relay) stored(t *testing.T, key string) (transcript any) {
	harness.Eventually(t, "the store has the transcript "+key, func() bool {
		got := r.post(t.Context(), t, "/v1/relay/run/fetch", harness.J{"calls": fmt.Sprintf(`[{"op":"store.get","args":{"key":%q}}]`, key)})
		if code := at(got.JSON, "results.0.head.error.code"); code == "not_found" {
			return false
		}
		text, _ := at(got.JSON, "results.0.payload").(string)
		if transcript = decode([]byte(text)); transcript == nil {
			t.Fatalf("reading the store gave %d %s", got.Status, got.Body)
		}
		return true
	})
	return transcript
}

var reference = regexp.MustCompile(`\$\{[\w.]+\}`)

func (r relay) compare(t *testing.T, steps []step, transcript any, reply response) {
	if at(transcript, "wire") != r.wire {
		t.Errorf("the relay's use of the wire file is %v", at(transcript, "wire"))
	}
	names, calls := map[string]any{}, 0
	for _, s := range steps {
		expect := func(got any, want []byte) {
			text := reference.ReplaceAllStringFunc(r.localize(string(want)), func(ref string) string { return fmt.Sprint(at(names, ref[2:len(ref)-1])) })
			if want != nil && differs(got, decode([]byte(text))) {
				shown, _ := json.Marshal(got)
				t.Errorf("%s: %s\n\t got %.1500s\n\twant %s", s.place, s.Op, shown, text)
			}
		}
		switch result := at(transcript, fmt.Sprint("results.", calls)); {
		case s.Op == "response":
			encoded, _ := json.Marshal(reply)
			expect(decode(encoded), s.want)
		case s.Op == "log":
			r.AwaitLog(t, strings.TrimPrefix(decode(s.want).(string), "~"))
		case !s.isCall():
			expect(at(transcript, s.Op), s.want)
		case s.code != "":
			calls++
			expect(at(result, "head"), fmt.Appendf(nil, `{"error":{"code":%q,"message":"*"}}`, s.code))
			expect(at(result, "head.error.message"), s.wantText)
			expect(at(result, "head.error"), s.want)
		default:
			calls++
			names[s.Name] = at(result, "head.ok")
			expect(at(result, "head"), fmt.Appendf(nil, `{"ok":%s}`, s.want))
			expect(at(result, "payload"), s.wantText)
		}
	}
}
