package teams_test

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/test/harness"
)

// readFile returns a file of a sandbox, which need not have bash.
func readFile(t *testing.T, s *harness.Server, sandbox, path string) string {
	t.Helper()
	return string(s.Get(t, "/sandboxes/"+sandbox+"/v1/file/download?path="+path).Body)
}

func TestTeamHasItsOwnImages(t *testing.T) {
	t.Parallel()
	registry, logins := harness.StartRegistry(t, true), harness.TempDir(t)
	private := registry.PushTar(t, "private:1", harness.SystemTar(t, harness.BusyBox), v1.Config{})
	given := registry.PushTar(t, "given:1", harness.SystemTar(t, harness.BusyBox), v1.Config{Env: []string{"GIVEN=1"}})
	login := base64.StdEncoding.EncodeToString([]byte(harness.RegistryUser + ":" + harness.RegistryPassword))
	harness.WriteFile(t, filepath.Join(logins, "config.json"), fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Address, login))
	config := registry.Config() + fmt.Sprintf("[templates.given]\nimage = %q\n[teams.red]\ntemplates = [\"default\", \"given\"]\n[teams.blue]\n[teams.tiny]\nmax_disk = \"1 MiB\"\n", given)
	s := start(t, harness.Namespace, config, "DOCKER_CONFIG="+logins)
	redKey := keyOf(t, s, "red")
	red, blue := s.As(redKey), join(t, s, "blue")
	build := func(caller *harness.Server, query, dockerfile string) harness.Reply {
		return caller.Post(t, "/v1/images/build?"+query, tarOf(t, "Dockerfile", dockerfile))
	}

	t.Run("no login or image of the operator's", func(t *testing.T) {
		id := s.Post(t, "/v1/images/pull", J{"image": private}).OK().Text("data.id")
		blue.Post(t, "/v1/images/pull", J{"image": private}).Fails(403, "A team pulls without one")
		blue.Post(t, "/v1/sandboxes", J{"image": private}).Fails(403, "A team pulls without one")
		build(blue, "name=copy", "FROM "+private).Has("message", "A team pulls without one")
		blue.Post(t, "/v1/sandboxes", J{"image": id}).Fails(404, "there is no image")
		blue.Post(t, "/v1/images/export", J{"image": private}).Fails(404)
		export := s.Get(t, "/v1/sandboxes/"+create(t, s, J{"image": private})+"/export")
		blue.Post(t, "/v1/snapshots/import", string(export.Body)).Fails(422, "does not have")
	})

	t.Run("but that of a template", func(t *testing.T) {
		id := create(t, red, J{"name": "given", "template": "given"})
		red.Post(t, "/v1/sandboxes", J{"image": given}).OK()
		red.Post(t, "/v1/snapshots/import?name=again", string(red.Get(t, "/v1/sandboxes/"+id+"/export").Body)).OK()
		create(t, red, J{"snapshot": "again"})
		blue.Post(t, "/v1/sandboxes", J{"image": given}).Fails(403, "A team pulls without one")
		equal(t, listed(t, red, "images"), "")
	})

	t.Run("names and the cache of builds", func(t *testing.T) {
		const dockerfile = "FROM base\nRUN cat /proc/sys/kernel/random/uuid >/unique"
		unique := func(caller *harness.Server) string {
			build(caller, "name=app", dockerfile).OK()
			return readFile(t, caller, create(t, caller, J{"image": "app"}), "/unique")
		}
		importBusyBox(t, red, "base").OK(J{"team": "red"})
		importBusyBox(t, blue, "base").OK()
		first := unique(red)
		if len(first) != 37 || unique(blue) == first {
			t.Errorf("blue's build has taken red's step, which wrote %q", first)
		}
		blue.Post(t, "/v1/images/prune", J{}).OK()
		blue.Do(t, "DELETE", "/v1/images/app", nil).OK()
		equal(t, unique(red), first)
		equal(t, listed(t, blue, "images"), "blue/base:latest")
		build(red, "template=absent", dockerfile).Fails(403, "teams.red.templates")
	})

	t.Run("uploads for E2B's builds", func(t *testing.T) {
		const path = "/e2b/templates/app/files/abc"
		upload := strings.TrimPrefix(red.Get(t, path).Text("url"), s.URL)
		if reply := s.As("").Do(t, "PUT", upload, tarOf(t, "file", "red's")); reply.Status != 200 {
			t.Errorf("the upload gets %d %s", reply.Status, reply.Body)
		}
		equal(t, fmt.Sprint(red.Get(t, path).At("present"), blue.Get(t, path).At("present"), s.Get(t, path).At("present")), "true false false")
	})

	t.Run("max_disk", func(t *testing.T) {
		importBusyBox(t, join(t, s, "tiny"), "base").Fails(429, "teams.tiny.max_disk")
	})

	t.Run("after a restart", func(t *testing.T) {
		create(t, red, J{"name": "unnamed", "image": "app"})
		takeSnapshot(t, red, "unnamed", "over-app")
		want := readFile(t, red, "unnamed", "/unique")
		red.Do(t, "DELETE", "/v1/sandboxes/unnamed", nil).OK()
		red.Do(t, "DELETE", "/v1/images/app", nil).OK()
		red := restart(t, s, config).As(redKey)
		equal(t, readFile(t, red, create(t, red, J{"snapshot": "over-app"}), "/unique"), want)
		harness.Contains(t, readFile(t, red, "given", "/etc/passwd"), "root:")
	})
}
