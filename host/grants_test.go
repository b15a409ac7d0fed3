package host

import (
	"reflect"
	"testing"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
)

func TestGrantChanges(t *testing.T) {
	type grants = config.Grants
	for want, change := range map[string][2]grants{
		``:                                       {{Read: []string{"/"}}, {Read: []string{"/", "/data"}}},
		`gains read "/"`:                         {{Read: []string{"/data"}}, {Read: []string{"/"}}},
		`loses read "/" and keeps read "/data"`:  {{Read: []string{"/"}}, {Read: []string{"/data"}}},
		`loses spawn "*" and keeps spawn "bash"`: {{Spawn: []string{"*"}}, {Spawn: []string{"bash"}}},
		`gains write "/" and loses read "/"`:     {{Read: []string{"/"}}, {Write: []string{"/"}}},
	} {
		if got := grantChanges(broker.Plugin{Grants: change[0]}, broker.Plugin{Grants: change[1]}); got != want {
			t.Errorf("%+v: got %q, want %q", change, got, want)
		}
	}
}

func TestEveryGrantIsListed(t *testing.T) {
	if lists, fields := len(config.GrantLists(new(config.Grants))), reflect.TypeFor[config.Grants]().NumField(); lists != fields {
		t.Errorf("there are %d kinds of grants, and GrantLists has %d", fields, lists)
	}
}
