// Command probe is the plugin of the tests of filters. As a filter it acts on words in the text to be run.
// Under another manifest it is an executor that the bundled policy has never heard of.
package main

import (
	"encoding/json"
	"os"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

var settings struct {
	Tag string `json:"tag"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Before("before", before)
	pdk.After("after", after)
	pdk.Route("whoami", func(t *pdk.Task, _ struct{}) (abi.Principal, error) { return t.Principal(), nil })
	pdk.Route("echo", func(_ *pdk.Task, in json.RawMessage) (json.RawMessage, error) { return in, nil })
	pdk.Route("relay", relay)
	pdk.Route("enter", enter)
	pdk.Route("feed", func(t *pdk.Task, in struct{ Script string }) (any, error) {
		_, err := t.Spawn(abi.SpawnArgs{Family: abi.FamilyBash}, []byte(in.Script))
		return nil, err
	})
	pdk.Route("build", func(t *pdk.Task, in struct{ Dockerfile string }) (any, error) {
		if _, _, err := pdk.Exchange(t, abi.BuildStart, abi.NewBuild{ID: "one", Names: []string{"one"}}, []byte(in.Dockerfile)); err != nil {
			return nil, err
		}
		for {
			if build, err := pdk.Do(t, abi.BuildGet, abi.BuildArgs{ID: "one"}); err != nil || build.EndedAt != 0 || t.Sleep(10*time.Millisecond) != nil {
				return build, err
			}
		}
	})
	pdk.Route("socket", func(t *pdk.Task, _ struct{}) (any, error) {
		_, err := t.AcceptWebSocket(abi.Sandbox, "message", nil)
		return nil, err
	})
	pdk.Messages("message", func(_ *pdk.Task, _ any, from pdk.Stream, message []byte) error {
		return from.Send(json.RawMessage(message))
	})
}

func main() {}

func before(t *pdk.Task, r abi.FilterRequest) (v abi.Verdict, _ error) {
	if settings.Tag == "wall" {
		return pdk.Refuse("no %s", r.Via), nil
	}
	for _, text := range r.Texts {
		_, word, _ := strings.Cut(text.Text, "probe:")
		switch word, rest, _ := strings.Cut(word, " "); word {
		case "crash":
			os.Exit(3)
		case "panic":
			panic("as asked")
		case "dawdle":
			return v, t.Sleep(time.Hour)
		case "mumble":
			return v, t.Reply("an envelope is no verdict")
		case "break":
			v.Input = json.RawMessage(`{"command": 7}`)
		case "tag":
			if !r.Seen && text.Field != "" {
				v.Rewrite = map[string]string{text.Field: strings.Replace(text.Text, "|", settings.Tag+"|", 1)}
			}
		case "note":
			v.Note = settings.Tag + " saw a " + string(t.Principal().Role)
		case "describe":
			t.Logf("info", "%s was asked via %s in %s for %s.%s as %s, with an input: %t.", settings.Tag, r.Via, r.Sandbox, r.Plugin, r.Handler, r.Name, strings.Contains(string(r.Input), "probe:describe"))
		case "mask":
			v.Mask = []string{rest}
		case "call":
			_, _, err := pdk.Exchange(t, abi.PluginCall, abi.CallArgs{Plugin: "bash", Handler: "exec"}, []byte(`{"command": "touch called # probe:call"}`))
			return v, err
		}
	}
	return v, nil
}

func after(t *pdk.Task, r abi.FilterResult) (v abi.Verdict, _ error) {
	if len(r.Request.Texts) == 0 || !strings.Contains(r.Request.Texts[0].Text, "probe:after") {
		return v, nil
	}
	if r.Took >= 100 {
		t.Logf("info", "%s saw a slow one", settings.Tag)
	}
	if r.Body == nil {
		t.Logf("info", "%s saw a stream end with %d", settings.Tag, r.Status)
		return v, nil
	}
	body, err := t.ReadLog(r.Body.Handle, 0, r.Body.End)
	if strings.Contains(string(body), `"stdout":"42`) {
		return pdk.Refuse("it has the answer"), err
	}
	return abi.Verdict{Note: settings.Tag + " read the result", Mask: []string{"found-in-a-result"}}, err
}

// relay passes its input on to another plugin.
func relay(t *pdk.Task, in struct {
	Plugin  string          `json:"plugin"`
	Handler string          `json:"handler"`
	Input   json.RawMessage `json:"input"`
},
) (any, error) {
	reply, _, err := pdk.Exchange(t, abi.PluginCall, abi.CallArgs{Plugin: in.Plugin, Handler: in.Handler}, in.Input)
	if err != nil {
		return nil, err
	}
	return nil, t.ReplyJSON(reply.Status, pdk.LogText(reply.Body.Handle, 0, reply.Body.End, abi.AsRaw))
}

// enter moves into a sandbox that its route does not declare.
func enter(t *pdk.Task, in abi.SandboxArgs) (any, error) {
	_, err := t.Enter(in.Sandbox)
	return nil, err
}
