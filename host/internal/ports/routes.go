package ports

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
)

// record notes in the audit log that a URL was given out, or that all were revoked.
func (p *Proxy) record(c *httpapi.Call, operation string, details ...any) {
	if p.Audit != nil {
		p.Audit.Info("ports", append([]any{"operation", operation, "sandbox", c.Sandbox.ID, c.Caller().Attr()}, details...)...)
	}
}

// portLink is a [Link] as the API gives it.
type portLink struct {
	Port uint16 `json:"port"`
	Link
}

// Routes returns the routes that give out URLs and revoke them, and those that lead to ports.
func Routes() []*httpapi.Route[*Proxy] {
	link := func(p *Proxy, c *httpapi.Call) error {
		var in struct {
			Port     uint16          `json:"port"`
			Lifetime config.Duration `json:"lifetime"`
		}
		if err := json.Unmarshal(c.Input, &in); err != nil {
			return httpapi.Failure(http.StatusUnprocessableEntity, "lifetime: %v", err)
		}
		link, err := p.Link(c.Sandbox, strconv.Itoa(int(in.Port)), c.BaseURL, time.Duration(in.Lifetime))
		if err != nil {
			return err
		}
		p.record(c, "link", "port", in.Port)
		c.W.Header().Set("Cache-Control", "no-store")
		return c.Data(portLink{in.Port, link})
	}
	revoke := func(p *Proxy, c *httpapi.Call) error {
		if err := p.Fleet.RevokePorts(c.Sandbox.ID); err != nil {
			return err
		}
		p.record(c, "revoke")
		return c.Data(nil)
	}
	return append(pathRoutes(), []*httpapi.Route[*Proxy]{
		{Serve: link, Route: manifest.Route{
			Method: "GET", Path: "/v1/ports/{port}", Data: portLink{}, Summary: "Get a URL for an HTTP port in the sandbox. Whoever has the URL can use that port.",
			Input: tomlfile.Table{"required": []any{"port"}, "additionalProperties": false, "properties": map[string]any{
				"port":     map[string]any{"type": "integer", "minimum": 1, "maximum": 65535, "description": "Nothing has to listen on it yet."},
				"lifetime": map[string]any{"type": "string", "description": `Seconds, or text such as "10m". By default, and at most, ports.url_lifetime.`},
			}},
		}},
		{Serve: revoke, Route: manifest.Route{
			Method: "DELETE", Path: "/v1/ports", Summary: "Revoke every URL of the sandbox's ports and services, and cut their connections.",
			Input: manifest.Only(nil), Data: manifest.NoData{},
		}},
	}...)
}
