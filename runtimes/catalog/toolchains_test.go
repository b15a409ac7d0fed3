package catalog

import (
	"os"
	"slices"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

func TestScriptsOfAProjectOnPathStayHidden(t *testing.T) {
	m := newMachine(t)
	for _, name := range []string{"dotfiles/.git/HEAD", "work/x/.git", ".rbenv/.git/HEAD", ".rbenv/shims/ruby", "linked/.keep", "bin/.keep"} {
		m.write(name, "")
	}
	shown := map[string]bool{
		m.script("dotfiles/bin/deploy", ""): false, m.script("work/x/bin/deploy", ""): false, m.write("dotfiles/bin/compiled", "\x7fELF"): true,
		m.script("work/x/tools/bin/deploy", ""): false, m.script(".rbenv/bin/rbenv", ""): true, m.script(".tool/bin/tool", ""): true,
	}
	for name, target := range map[string]string{"linked/bin": "dotfiles/bin", "bin/deploy": "work/x/bin/deploy"} {
		if err := os.Symlink(m.home+"/"+target, m.home+"/"+name); err != nil {
			t.Fatal(err)
		}
	}
	path := "PATH=" + m.bin
	for _, prefix := range []string{"dotfiles", "work/x", "work/x/tools", "linked", ".rbenv", ".tool"} {
		path += ":" + m.home + "/" + prefix + "/bin"
	}
	mounts := m.catalog(Options{Env: []string{path}}).Mounts(true)
	for file, want := range shown {
		if slices.ContainsFunc(mounts, func(mount runtimes.Mount) bool { return mount.Source != "" && workspace.Contains(mount.Source, file) }) != want {
			t.Errorf("%s: want shown = %v, in %v", file, want, mounts)
		}
	}
}
