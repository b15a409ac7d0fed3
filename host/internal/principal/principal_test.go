package principal

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
)

type directory map[string]string

func (d directory) Resolve(_ Principal, name string) (string, error) {
	if d[name] == "" {
		return "", abi.Errorf(abi.CodeNotFound, "there is no sandbox %q", name)
	}
	return d[name], nil
}

func TestAuthorize(t *testing.T) {
	sandboxes := directory{"sb-1": "sb-1", "mine": "sb-1", "sb-2": "sb-2", "theirs": "sb-2"}
	for _, c := range []struct {
		name            string
		action          Action
		operator, owner bool
	}{
		{"administer", Administer(), true, false},
		{"manage", Manage(), true, false},
		{"the zero action", Action{}, true, false},
		{"own sandbox by id", UseSandbox("sb-1"), true, true},
		{"own sandbox by name", UseSandbox("mine"), true, true},
		{"another sandbox by id", UseSandbox("sb-2"), true, false},
		{"another sandbox by name", UseSandbox("theirs"), true, false},
		{"a missing sandbox", UseSandbox("gone"), true, false},
		{"no name", UseSandbox(""), true, false},
	} {
		for p, want := range map[Principal]bool{
			Operator("token"):         c.operator,
			Server():                  c.operator,
			Sandbox("sb-1", "owner"):  c.owner,
			Team("red", "key"):        c.action != Administer(),
			Team("", "key"):           false,
			Sandbox("gone", "orphan"): false,
			Sandbox("", "no id"):      false,
			{Subject: "token"}:        false,
			{}:                        false,
			FromContext(t.Context()):  false,
		} {
			err := Authorize(p, c.action, sandboxes)
			if (err == nil) != want || err != nil && abi.CodeOf(err) != abi.CodeDenied {
				t.Errorf("%s as %+v: got %v, want allowed = %t", c.name, p, err, want)
			}
		}
	}
}

func TestPrincipalCrossesToAReplica(t *testing.T) {
	for _, sent := range []Principal{Operator("token"), Operator(""), Sandbox("sb-1", "token:sb-1"), Team("red", "key"), Sandbox("sb-1", "").InTeam("red"), {Subject: "token"}, {}} {
		sent.Address, sent.KeyID, sent.FromJWT = "192.0.2.1:1", "key-1", true
		data, err := json.Marshal(sent)
		var got Principal
		if err != nil || json.Unmarshal(data, &got) != nil || got != sent {
			t.Errorf("%+v arrived as %+v, by way of %s (%v)", sent, got, data, err)
		}
	}
	for data, want := range map[string]Principal{
		`{"Subject":"token","Address":"","Sandbox":""}`: Operator("token"),
		`{"Subject":"s","Address":"","Sandbox":"sb-1"}`: Sandbox("sb-1", "s"),
		`{}`: {},
	} {
		var got Principal
		if err := json.Unmarshal([]byte(data), &got); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", data, got, err)
		}
	}
	if err := json.Unmarshal([]byte(`{"Subject":"s","Kind":"guild"}`), new(Principal)); err == nil {
		t.Error("an unknown kind was accepted")
	}
}

// Sandhost 0.1.0 reads only these fields, and takes a caller without a sandbox for the operator.
func TestAnOlderReplicaConfinesATeam(t *testing.T) {
	var older struct{ Subject, Address, Sandbox string }
	data, err := json.Marshal(Team("red", "key"))
	if err != nil || json.Unmarshal(data, &older) != nil {
		t.Fatal(string(data), err)
	}
	// No sandbox has a colon in its id, so this caller reaches none.
	if !strings.Contains(older.Sandbox, ":") {
		t.Errorf("an older replica reads %+v", older)
	}
}
