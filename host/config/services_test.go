package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestBuiltinServicesFollowTheFileAndTheEnvironment(t *testing.T) {
	for _, c := range []struct{ file, variable, want string }{
		{"", "DISABLE_JUPYTER=false", "8888 8200"},
		{"[services.jupyter]\nport = 1", "", "1 8200"},
		{"[services.jupyter]\nport = 1", "JUPYTER_LAB_PORT=2", "2 8200"},
		{"[services.jupyter]\nenabled = true", "DISABLE_JUPYTER=True", "0 8200"},
		{"[services.jupyter]\nenabled = false", "DISABLE_JUPYTER=false", "0 8200"},
		{"", "CODE_SERVER_PORT=3", "8888 3"},
		{"", "DISABLE_CODE_SERVER=1", "8888 0"},
	} {
		cfg, err := load(t, c.file, Flags{}, c.variable)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(cfg.Services["jupyter"].Port, cfg.Services["code-server"].Port); got != c.want {
			t.Errorf("%q with %s gives the ports %s, want %s", c.file, c.variable, got, c.want)
		}
	}
}

func TestAPublicURLMayHaveItsListenerFromTheEnvironment(t *testing.T) {
	cfg, err := load(t, "[ports]\npublic_url = \"http://localhost:9081\"", Flags{}, "SANDHOST_PORTS_LISTEN=:8081")
	if err != nil || cfg.Ports.Listen != ":8081" {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

func TestBadPortsAndServicesSayWhere(t *testing.T) {
	for _, c := range []struct{ file, variable, want string }{
		{"", "JUPYTER_LAB_PORT=70000", "JUPYTER_LAB_PORT"},
		{"", "DISABLE_JUPYTER=perhaps", "DISABLE_JUPYTER"},
		{"\n[services.app]\nport = 1", "", ":2: services.app.command: is required"},
		{"[services.app]\ncommand = [\"x\"]", "", ":1: services.app.port: is required"},
		{"[services.3d]\ncommand = [\"x\"]\nport = 1", "", "is not a name"},
		{"[services.jupyter]\nheaders = { \"a b\" = \"c\" }", "", ":2: services.jupyter.headers"},
		{"[ports]\npublic_url = \"https://example.com/ports\"", "", ":2: ports.public_url"},
		{"[ports]\npublic_url = \"https://a.*.example.com\"", "", ":2: ports.public_url"},
		{"[ports]\npublic_url = \"https://example.com\"", "", "needs ports.listen"},
		{"[ports]\nlisten = \"8081\"", "", ":2: ports.listen"},
	} {
		if _, err := load(t, c.file, Flags{}, c.variable); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q with %s\n got %v\nwant %s", c.file, c.variable, err, c.want)
		}
	}
}
