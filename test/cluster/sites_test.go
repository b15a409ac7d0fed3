package cluster_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSitesAndSignedURLsReachTheirReplica(t *testing.T) {
	dir, fixtures := t.TempDir(), filepath.Join(harness.Root(), "test", "abi", "testdata")
	harness.CopyFile(t, filepath.Join(fixtures, "frozen-v1", "plugin.wasm"), filepath.Join(dir, "plugin.wasm"))
	harness.CopyFile(t, filepath.Join(fixtures, "sites.toml"), filepath.Join(dir, "plugin.toml"))
	c := three(t, "virtual", fmt.Sprintf("[plugins.sites]\npath = %q\n", dir))
	id, _ := c.create(1, J{})
	get := func(replica int, path, calls string, headers ...string) string {
		t.Helper()
		return string(c.at[replica].Do(t, "GET", path+"calls="+url.QueryEscape(calls), nil, headers...).Body)
	}
	token := regexp.MustCompile(`sbt_[\w-]+`).FindString(get(1, "/sandboxes/x/metrics?", fmt.Sprintf(`[{"op":"sandbox.token","args":{"sandbox":%q}}]`, id)))

	const whereAmI = `[{"op":"sandbox.info","args":{}}]`
	harness.Contains(t, get(0, "/metrics?", whereAmI, "X-Key", token, "X-Port", "7", "X-Box", id, "Authorization", "Basic YW5uOg=="), id, `"ann"`)
	harness.Contains(t, get(2, "/metrics?", whereAmI, "Host", "7-"+id+".example.test"), id, "isolation")
	sum := sha256.Sum256([]byte(whereAmI + ":" + token))
	signed := "/files?sig=v1_" + url.QueryEscape(base64.RawStdEncoding.EncodeToString(sum[:])) + "&"
	harness.Contains(t, get(0, signed, whereAmI, "Authorization", ""), id, "isolation")
	harness.Contains(t, get(0, signed, "[]", "Authorization", ""), "signature is wrong")
}
