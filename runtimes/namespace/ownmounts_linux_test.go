package namespace

import (
	"testing"

	"github.com/sandhost/sandhost/runtimes"
)

func TestOwnersChangeInAnImagesFoldersAboveAMount(t *testing.T) {
	t.Parallel()
	h := openImageHost(t, true, false)
	b := bootImage(t, h, runtimes.BootSpec{Image: &runtimes.Image{Layers: []string{unpackSystem(t, h, "debian")}}, Port: 8080, Shared: t.TempDir()})
	if err := b.updateView([]runtimes.Mount{{Path: "/home/me/data", Source: t.TempDir()}, {Path: "/run/data", Source: t.TempDir()}}); err != nil {
		t.Fatal(err)
	}
	b.expect("", `for f in /home/f /home/me/f /run/f /dev/f `+runtimes.Scratch+`/f; do touch $f; chown 7 $f; chmod 4755 $f; stat -c %u:%a $f; done | uniq -c | xargs
		grep -c ' /home ' /proc/mounts; touch f; chown 7 f; chmod u+s f 2>/dev/null || stat -c %u f`, "5 7:4755\n1\n0")
}
