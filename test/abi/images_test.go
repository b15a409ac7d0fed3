package abi_test

import (
	"archive/tar"
	"encoding/json"
	"net/url"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// relayWithBuilds returns a server on which the two builds of images.txt have ended. A script cannot poll for that.
func relayWithBuilds(t *testing.T, wire bool) relay {
	r := confinedRelay(t, wire)
	result := func(line, field string) any {
		calls, _ := json.Marshal([]step{parseStep(t, line, line)})
		return at(r.send(t, "/v1/confined?calls="+url.QueryEscape(string(calls)), "", nil).JSON, "results.0.head.ok."+field)
	}
	path, _ := result(`upload.offer {"name":"files"} -> {}`, "path").(string)
	if got := r.Do(t, "PUT", path, string(archiveOf(tar.Header{Name: "file", Size: 5}))); got.Status != 200 {
		t.Fatalf("the upload to %q got the status %d", path, got.Status)
	}
	r.expect(t, "", "", nil, `build.start {"id":"good","names":["built"],"uploads":["files"],"args":{"DIR":"/given"},"labels":{"k":"v","only":"1"}} `+
		`"FROM scratch\nARG DIR\nCOPY files/file /\nUSER 0\nWORKDIR $DIR" -> {}`)
	r.expect(t, "", "", nil, `build.start {"id":"bad","names":["bad"]} "FROM scratch\nCOPY absent /" -> {}`)
	for _, id := range []string{"good", "bad"} {
		harness.Eventually(t, "the build ends", func() bool { return result(`build.get {"id":"`+id+`"} -> {}`, "ended_at") != nil })
	}
	return r
}
