package sandboxes_test

import (
	"fmt"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestACallerKeepsThePrivateAddressesThatBothSidesAllow(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	_, listed := serve(t, false, says("listed"))
	_, unlisted := serve(t, false, says("unlisted"))
	s := start(t, harness.Options{Config: fmt.Sprintf("[templates.port.network]\nprivate = [%q]\n[templates.range.network]\nprivate = [\"127.0.0.0/8\"]", listed)})
	for template, allowed := range map[string]string{"port": "127.0.0.1", "range": listed} {
		b := create(t, s, J{"template": template, "network": J{"allow": []string{allowed}}})
		b.prints(t, "listed", curl+"%s", listed)
		b.exec(t, curl+"%s", unlisted).Has("data.stdout", "loopback", "network.private")
	}
}
