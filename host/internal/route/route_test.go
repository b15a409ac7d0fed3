package route

import (
	"fmt"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	var table Table[string]
	for _, route := range []string{"POST /s/create", "DELETE /s/{id}", "GET /s/{name}", "GET /s/stats", "POST /s/{id}/close"} {
		method, path, _ := strings.Cut(route, " ")
		if err := table.Add(method, path, "first", route); err != nil {
			t.Fatal(err)
		}
	}
	for request, want := range map[string]string{
		"GET /s/stats":         "GET /s/stats map[] []",
		"GET /s/stats/":        "GET /s/stats map[] []",
		"GET /s/a%2Fb":         "GET /s/{name} map[name:a/b] []",
		"DELETE /s/create":     "DELETE /s/{id} map[id:create] []",
		"POST /s/create/close": "POST /s/{id}/close map[id:create] []",
		"PUT /s/create":        " map[] [DELETE GET POST]",
		"POST /s//close":       " map[] []",
		"GET /":                " map[] []",
		"OPTIONS *":            " map[] []",
	} {
		method, path, _ := strings.Cut(request, " ")
		if m := table.Find(method, path); fmt.Sprint(m.Value+" ", m.Params, m.Allowed) != want {
			t.Errorf("%s: got %+v, want %s", request, m, want)
		}
	}
	if err := table.Add("DELETE", "/s/{other}", "second", ""); err == nil || !strings.Contains(err.Error(), "first and second") {
		t.Errorf("conflict: %v", err)
	}
}
