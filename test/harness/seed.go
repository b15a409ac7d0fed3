package harness

import (
	"encoding/base32"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// SeedStopped writes the records of stopped sandboxes into the data directory of a server that has yet to start.
// Replica is that server's number in a cluster, or -1. The nth is named "seed-00000" and up, or "seed-R-00000"
// on replica R, was made a minute after the one before, and has the label "group" with n modulo 10.
func SeedStopped(t testing.TB, dataDir string, replica, count int) {
	t.Helper()
	mark := ""
	if replica >= 0 {
		mark = fmt.Sprint(replica, "-")
	}
	WriteFile(t, filepath.Join(dataDir, "FORMAT"), "sandhost-data 1\n")
	first := time.Date(2020, 1, 1, 0, 0, 1+replica, 0, time.UTC)
	for n := range count {
		id := "sb-" + mark + strings.ToLower(base32.StdEncoding.EncodeToString(fmt.Appendf(nil, "%010d", n)))
		record, err := json.Marshal(J{
			"format": 1, "id": id, "name": fmt.Sprintf("seed-%s%05d", mark, n), "template": "default", "isolation": Namespace, "workspace": "/workspace",
			"labels": J{"group": fmt.Sprint(n % 10)}, "created_at": first.Add(time.Duration(n) * time.Minute),
		})
		if err != nil {
			t.Fatal(err)
		}
		WriteFile(t, filepath.Join(dataDir, "sandboxes", id, "sandbox.json"), string(record))
	}
}
