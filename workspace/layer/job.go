// Package layer copies, compares, packs and measures the folders that hold a
// sandbox's files and its snapshots. They are the layers of an overlay: a
// device 0:0 marks what is deleted, and an attribute a folder that was replaced.
//
// A sandbox decides what is in them, and may change them meanwhile. So all work
// goes from open folder to open folder, and no symlink is ever followed.
package layer

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// FD is an open file or folder, which the caller closes. Zero stands for none.
type FD int

// View is a tree of files as a sandbox sees it.
type View struct {
	// Layers are folders, the top one first.
	Layers []FD
	// Graft takes the place of the folder at the path GraftAt.
	Graft   FD
	GraftAt string
	// Skip lists the mount points, which are left out.
	Skip []string
	// SkipNames lists names that are left out in any folder: the drafts of unfinished writes.
	SkipNames []string
	// keepPlaceholders also lists what was made only to mount on, and the folder of an unfinished move, since a sandbox can forge both.
	keepPlaceholders bool
	// movedFrom is the folder of an unfinished move; see [View.withoutMove].
	movedFrom string
}

// Kind is what a [Job] does.
type Kind string

// The kinds of job.
const (
	// Capture copies Source into the empty folder Target, and lists it in Index.
	// What is unchanged since the capture in Other and OtherIndex is linked to that.
	Capture Kind = "capture"
	// Merge links the layers of Source into one, in the empty folder Target.
	Merge Kind = "merge"
	// Relink copies the files that have several names in Source into the empty folder
	// Target, which will lie over it. It copies none if they take more than Limit bytes.
	Relink Kind = "relink"
	// Export writes Source to the stream Target, as a gzipped tar.
	Export Kind = "export"
	// Import unpacks the stream Stream into the empty folder Target. It works as with
	// OneUser, unless the archive begins with a manifest that has "owners": true.
	Import Kind = "import"
	// Unpack makes a layer in the empty folder Target of the stream Stream, which is a layer of an
	// OCI image or a tar of a system, not compressed. The result is right only over the layers of Source.
	Unpack Kind = "unpack"
	// Compare lists how Source differs from Other. OtherIndex spares it reading what is unchanged.
	Compare Kind = "compare"
	// Find lists the first Limit entries of Source other than folders, as changes. If Given
	// is set, it lists only those at, below or on the way to one of its paths.
	Find Kind = "find"
	// Measure adds up the space that the layers of Source take.
	Measure Kind = "measure"
	// Clear empties the folder Target.
	Clear Kind = "clear"
)

// Job is one piece of work. It is plain data, so that another process, with
// other rights, can do it.
type Job struct {
	Kind              Kind
	Source, Other     View
	Target, Stream    FD
	Index, OtherIndex FD
	// Below is the layers that lie below both Source and Other in a comparison.
	Below []FD
	// Given lists the folders that a sandbox is given, which are no change of its own.
	Given []string
	// Manifest is the first member of an archive.
	Manifest string
	// Marks keeps the marks of deletion in an archive, which only mean something
	// over a root filesystem.
	Marks bool
	// OneUser is for the files of a sandbox that has a single user. What the job writes is then
	// its own, with no set-id program and no capabilities. Otherwise all of these are kept.
	OneUser bool
	// Digested says that the caller checks the stream's digest. The tar may then lack
	// its closing blocks, as some builders' layers do.
	Digested bool
	// Limit bounds the bytes that are captured, imported or unpacked, or the changes that are listed.
	Limit int64
}

// Result is what a [Job] has found.
type Result struct {
	// Bytes is the space that the files take, and Copied that of those not linked.
	Bytes, Copied int64
	// Unflushed says that what was written needs a [Flush] to outlast a power cut.
	Unflushed bool
	// HasLinks says that the job wrote a file with hard links.
	HasLinks bool
	// HasOwners says that it wrote a file of another user or group, a set-id program, or
	// capabilities. LostOwners says that it wrote a file without the owner that it should have.
	HasOwners, LostOwners bool
	Manifest              string
	// Device is the first device in an archive, which an import leaves out.
	Device  string
	Changes []Change
	// Truncated says that there are more changes than the limit.
	Truncated bool
}

// Files returns the job's descriptors that are set, for a caller that must renumber them.
func (j *Job) Files() (files []*FD) {
	all := []*FD{&j.Target, &j.Stream, &j.Index, &j.OtherIndex, &j.Source.Graft, &j.Other.Graft}
	for _, layers := range [][]FD{j.Source.Layers, j.Other.Layers, j.Below} {
		for i := range layers {
			all = append(all, &layers[i])
		}
	}
	for _, fd := range all {
		if *fd != 0 {
			files = append(files, fd)
		}
	}
	return files
}

// Run does the job.
func (j *Job) Run() (Result, error) {
	if j.Kind == Capture || j.Kind == Compare {
		defer j.lockSource()()
	}
	switch j.Kind {
	case Capture, Merge:
		return j.copy(nil)
	case Relink:
		return j.relink()
	case Export:
		return Result{}, j.export()
	case Import:
		return j.importArchive()
	case Unpack:
		return j.unpack()
	case Browse:
		return Result{}, j.browse()
	case Compare:
		return j.compare()
	case Find:
		return j.find()
	case Measure:
		return j.measure()
	case Clear:
		return Result{}, empty(int(j.Target))
	}
	return Result{}, fmt.Errorf("there is no job %q", j.Kind)
}

// Flush writes out the whole filesystem that holds a folder.
func Flush(dir string) error {
	fd, err := openDir(unix.AT_FDCWD, dir)
	if err != nil {
		return err
	}
	return errors.Join(syncAll(fd), unix.Close(fd))
}

// use lends a descriptor to package os.
func (fd FD) use(do func(*os.File) error) error {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(own), "the archive or index")
	return errors.Join(do(f), f.Close())
}
