package awk

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// editing is the state of "-i inplace", under which what is printed for a file replaces that file.
type editing struct {
	inPlace bool
	// editsPaused is set by the operand inplace::enable=0, for the files after it.
	editsPaused bool
	// draft takes the output while a file is read, and is otherwise nil.
	draft     *gnu.Draft
	draftOf   string
	draftMode fs.FileMode
}

func wantsInPlace(flags command.Flags) (bool, error) {
	for _, library := range flags.Values("i") {
		if strings.TrimSuffix(library, ".awk") != "inplace" {
			return false, fmt.Errorf("'-i %s' is not supported; only '-i inplace' is, and -f reads a file of functions", library)
		}
	}
	return flags.Has("i"), nil
}

// startEdit sends the output to a draft of the file that is about to be read.
func (m *machine) startEdit(name string) {
	m.finishEdit()
	if m.editsPaused {
		return
	}
	info, err := m.call.FS.Stat(m.call.Path(name))
	if name == "-" || err != nil || !info.Mode().IsRegular() {
		m.call.Warnf("warning: %s is not a regular file, and is not edited in place", name)
		return
	}
	m.Must(m.stdout.out.Flush())
	if m.draft, err = gnu.NewDraft(m.call.FS, m.call.Path(name)); err != nil {
		m.fail("cannot edit %s in place (%s)", name, command.Reason(err))
	}
	m.draftOf, m.draftMode = m.call.Path(name), info.Mode()
	m.sharedOut = lockedWriter{&sync.Mutex{}, m.draft}
	m.stdout.out.Reset(m.sharedOut)
}

// finishEdit replaces the file that was last read, and sends the output to stdout again.
func (m *machine) finishEdit() {
	if m.draft == nil {
		return
	}
	m.Must(m.stdout.out.Flush())
	m.Must(m.call.Err())
	backup := ""
	if suffix := m.text(m.global("INPLACE_SUFFIX").value); suffix != "" {
		backup = m.draftOf + suffix
	}
	m.Must(m.draft.Commit(m.draftMode, backup))
	m.draft, m.sharedOut = nil, m.realOut
	m.stdout.out.Reset(m.sharedOut)
}

// abandonEdit leaves the file as it was, after an error.
func (m *machine) abandonEdit() {
	if m.draft != nil {
		m.draft.Discard()
	}
}
