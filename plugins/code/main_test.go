package main

import (
	"encoding/json"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

var perl = abi.Language{Name: "perl", Aliases: []string{"pl"}, Plugin: "runner", Handler: "run", Runtime: "perl5", Version: "5.36"}

func TestTheExecutorGetsTheCanonicalRequestAndItsReplyIsPassedOn(t *testing.T) {
	h := pdktest.New(t)
	h.AddLanguage(perl)
	const refusal = `{"success": false, "message": "no <sessions> é", "extra": 1}`
	var got abi.CodeRequest
	h.OnCall("runner", "run", func(input []byte) (int, any) {
		if err := json.Unmarshal(input, &got); err != nil {
			t.Error(err)
		}
		return 422, refusal
	})
	reply := h.Call("execute", abi.CodeRequest{Language: "PL", Code: "1", Timeout: 5, SessionID: "s"})
	if want := (abi.CodeRequest{Language: "perl", Runtime: "perl5", Code: "1", Timeout: 5, SessionID: "s", Stateful: true}); got != want {
		t.Errorf("the executor got %+v, want %+v", got, want)
	}
	if reply.Status != 422 || string(reply.Body) != refusal {
		t.Errorf("the client got %d %s", reply.Status, reply.Body)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	h := pdktest.New(t)
	h.AddLanguage(perl)
	h.Call("execute", abi.CodeRequest{Language: "cobol"}).Fails(422, "the languages are: perl")
	pdktest.Fail(h, abi.PluginCall, abi.CodeUnavailable, "runner is down")
	h.Call("execute", abi.CodeRequest{Language: "perl"}).Fails(503, "runner is down")
}

func TestInfoSaysWhichLanguagesCanRun(t *testing.T) {
	h := pdktest.New(t)
	h.AddLanguage(perl)
	h.AddLanguage(abi.Language{Name: "ruby", Problem: "install ruby"})
	var got infoResult
	if h.Call("info", nil).OK(&got); len(got.Languages) != 2 {
		t.Fatalf("got %+v", got)
	}
	if l := got.Languages[0]; !l.Details.Available || l.RuntimeVersion == nil || *l.RuntimeVersion != "5.36" {
		t.Errorf("perl is %+v", l)
	}
	if l := got.Languages[1]; l.Details.Available || l.RuntimeVersion != nil || l.Details.Problem != "install ruby" {
		t.Errorf("ruby is %+v", l)
	}
}
