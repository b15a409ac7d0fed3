package namespace

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

func TestRootCannotGetInTheWayOfTheServer(t *testing.T) {
	h := openImageHost(t, true, false)
	image := &runtimes.Image{Layers: []string{unpackSystem(t, h, "busybox")}}
	b := bootImage(t, h, runtimes.BootSpec{Image: image, Port: 8080})

	t.Run("the limits of IPC are read-only", func(t *testing.T) {
		imageBox{b.machine, t}.expect("", `cd /proc/sys; for name in kernel/msgmnb kernel/msgmni kernel/sem fs/mqueue/queues_max; do
				if (value=$(cat $name); echo "$value" >$name) 2>/dev/null; then echo $name; fi
			done; wc -c <kernel/random/boot_id`, "37")
	})

	t.Run("the file API does not look into the init", func(t *testing.T) {
		for _, name := range []string{"/proc/self/exe", "/proc/1/fd/3", "/dev/fd/3", "/proc/thread-self/cwd"} {
			if target, err := b.FS.Readlink(name); !errors.Is(err, fs.ErrPermission) {
				t.Errorf("%s leads to %q: %v", name, target, err)
			}
		}
		if _, err := b.FS.OpenFile("/proc/1/map_files", os.O_RDONLY, 0); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("opening the init's mappings: %v", err)
		}
	})

	t.Run("a full /etc/hosts leaves room for later mounts", func(t *testing.T) {
		b := imageBox{b.machine, t}
		b.expect("", "head -c 20000000 /dev/zero 2>/dev/null >>/etc/hosts || echo full", "full")
		if err := b.show([]runtimes.Mount{{Path: "/etc/later", Text: "text"}}); err != nil {
			t.Fatal(err)
		}
		b.expect("", "cat /etc/later; : >/etc/hosts", "text")
	})

	t.Run("memory is measured while every file worker is busy", func(t *testing.T) {
		_, out := imageBox{b.machine, t}.start(runtimes.Spec{}, "head -c 4194304 /dev/zero | tee /dev/shm/f >"+runtimes.Scratch+"/f; echo written; exec sleep 999")
		out.await(t, "written")
		var busy []wire.Conn
		for range cap(b.image.workers) {
			busy = append(busy, <-b.image.workers)
		}
		var use memoryUse
		err := b.withProc(func(proc *procFS) { use = b.memoryUse(proc, false) })
		for _, conn := range busy {
			b.image.workers <- conn
		}
		if err != nil || use.ownerless < 8<<20 || len(use.processes) == 0 {
			t.Errorf("the sandbox uses %+v: %v", use, err)
		}
	})

	t.Run("a failed read of the users is not a missing user", func(t *testing.T) {
		var err error
		withoutDescriptors(t, func() { _, err = b.View().LookUp("root") })
		// The same limit counts the descriptors that any process of this user has sent over a socket.
		exhausted := errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ETOOMANYREFS)
		if !exhausted || errors.Is(err, runtimes.ErrNoUser) {
			t.Errorf("with no descriptor left: %v", err)
		}
	})
}
