package sandboxes_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestOverTheDiskLimitARewriteWorks(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{NoRace: true}), J{"limits": J{"disk": "20 MiB"}})
	b.runs(t, "seq 100000 >small; head -c 12M /dev/urandom >large; cp large /dev/shm/copy")
	// The kill may leave the sandbox barely over its limit, so no rewrite below makes a file smaller.
	b.exec(t, "head -c 12M /dev/zero >filler; sleep 600").OK(J{"exit_code": 137}).Has("data.stderr", "disk limit of 20 MiB")
	b.prints(t, "588895", "seq 100000 >small && wc -c <small")
	b.prints(t, "588895 9", "sed -i s/1/9/g small && echo $(wc -c <small) $(head -1 small)")
	// Meanwhile the sandbox is under its limit, and is measured so.
	b.prints(t, "same", "exec 3>large; sleep 1.5; cat /dev/shm/copy >&3; cmp large /dev/shm/copy && echo same")
	b.Post(t, b.api("/v1/file/write"), J{"file": "small", "content": strings.Repeat("x", 588_895)}).OK()
	b.prints(t, "588895 x", "echo $(wc -c <small) $(head -c 1 small)")
	b.exec(t, "head -c 500K /dev/zero >more").OK(J{"exit_code": 122}).Has("data.stderr", "disk limit of 20 MiB").Has("data.stderr", "ran to its end")
}

func TestShortCommandsCannotKeepGrowingAFullSandbox(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	b := create(t, s, J{"limits": J{"disk": "20 MiB"}})
	b.exec(t, "head -c 12M /dev/zero >a; head -c 12M /dev/zero >b; sleep 600").OK(J{"exit_code": 137})
	b.exec(t, "head -c 100K /dev/zero >>a").OK(J{"exit_code": 0}).Has("data.stderr", "disk limit of 20 MiB")
	for i := range 20 {
		b.cannot(t, "head -c 8M /dev/zero >more"+strconv.Itoa(i))
	}
	if used := diskUse(t, filepath.Join(s.DataDir, "sandboxes", b.id)); used > (24+64+16)<<20 {
		t.Errorf("it has taken %d bytes", used)
	}
	b.exec(t, "head -c 1M /dev/zero >last").OK(J{"exit_code": 153}).Has("data.stderr", "disk limit of 20 MiB")
	b.runs(t, "rm b more*")
	b.runs(t, "head -c 5M /dev/zero >fits")
}

func TestAsRootAForkWakesWholeOrNotAtAllOnAFullDisk(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mount string
		// size is that of each file that fills the disk.
		size int
	}{
		"no inodes": {`mount -t tmpfs -o size=16m,nr_inodes=400 tmpfs "$0"`, 0},
		"no blocks": {`truncate -s 8M "$0.img" && mkfs.ext4 -qF -m 0 -b 4096 -N 4096 "$0.img" && mount -o loop "$0.img" "$0"`, 4096},
	} {
		parallel(t, name, func(t *testing.T) {
			data := t.TempDir()
			if output, err := exec.Command("sh", "-c", c.mount, data).CombinedOutput(); err != nil {
				harness.Missing(t, "the right to mount a small disk: %s", output)
			}
			t.Cleanup(func() { _ = exec.Command("umount", "--lazy", data).Run() })
			s := startOn(t, data)
			b := create(t, s, J{"files": J{"dir/note": "kept"}}).fork(t)
			s.Post(t, b.record("/stop"), J{}).OK()
			filler := func(i int) string { return filepath.Join(data, "filler"+strconv.Itoa(i)) }
			count := 0
			for os.WriteFile(filler(count), make([]byte, c.size), 0o600) == nil {
				count++
			}
			b.exec(t, "true").Fails(507, "disk is full")
			// At each degree of fullness it is refused, or it runs and can be written to once there is room.
			for r := b.exec(t, "true"); r.Status != 200 && count > 0; r = b.exec(t, "true") {
				r.Fails(507, "disk is full")
				count--
				_ = os.Remove(filler(count))
			}
			for i := range count {
				_ = os.Remove(filler(i))
			}
			b.prints(t, "kept new", "cat dir/note; rm -r dir; mkdir dir; echo ' new' >dir/other; cat dir/*")
		})
	}
}
