package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/runtimes"
)

// chooseSystem decides what lies below the files of a planned sandbox: the host's system, a rootfs
// or an image. It returns the name of an image that is yet to be found; see [Fleet.useImage].
func (s *settings) chooseSystem(planned *record, r Request, t config.Template, base *snapshot.Record) (wanted string, _ error) {
	wanted = r.Image
	switch {
	case base != nil && base.Image != "":
		planned.Image, planned.ImageName, planned.ImageTeam = base.Image, base.ImageName, base.ImageTeam
		if !r.sourcesTemplate && r.Template != "" {
			wanted = cmp.Or(wanted, s.Templates[r.Template].Image)
		}
		if wanted == base.Image || wanted == base.ImageName {
			wanted = ""
		}
	case base != nil && base.Rooted && r.Image != "":
		return "", invalid("image", errors.New("the snapshot's files lie over a rootfs, so it needs a template with that rootfs"))
	case base != nil && base.Rooted && t.RootFS == "":
		return "", invalid("template", errors.New("the snapshot's files lie over a root filesystem, so it needs a template with a rootfs"))
	case !r.sourcesTemplate: // a source's template may have gained an image since
		wanted = cmp.Or(wanted, t.Image)
	}
	hasImage := planned.Image != "" || wanted != ""
	planned.Rooted = hasImage || t.RootFS != ""
	if level := s.levelOf(planned); hasImage && !level.Images {
		able := s.Levels().Where(func(l runtimes.Level) bool { return l.Images })
		return "", abi.Errorf(abi.CodeUnsupported, "an image needs isolation %s, and the sandbox would have %q", able.AnyOf(), level.Name)
	}
	if r.Workspace != "" && !planned.Rooted && sandbox.CheckWorkspace(r.Workspace) != nil {
		return "", invalid("workspace", sandbox.CheckWorkspace(r.Workspace))
	}
	return wanted, nil
}

// useImage finds or pulls the image that a planned record wants, and puts it in the record. The caller releases it.
func (f *Fleet) useImage(ctx context.Context, planned *record, r Request) (*image.Image, error) {
	owner := "" // a template's image is the operator's, whatever the team has under that name
	if r.Image != "" {
		owner = f.imageOwner(planned.Team, r.Image)
	}
	img, err := f.Images(owner).Use(ctx, planned.wantedImage, nil)
	if err != nil {
		return nil, err
	}
	if planned.Image != "" && planned.Image != img.ID {
		f.Images(owner).Release(img.ID)
		return nil, invalid("image", fmt.Errorf("the snapshot's files lie over another image, %s, than %.200q; name no image, and no template with one", planned.Image, planned.wantedImage))
	}
	planned.Image, planned.ImageName, planned.ImageTeam = img.ID, planned.wantedImage, owner
	return img, nil
}

// givenImages returns the names of the operator's images that a team's templates have.
func (s *settings) givenImages(team string) (names []string) {
	for _, name := range s.templateNames(team) {
		if t, _ := s.Template(name); t.Image != "" {
			names = append(names, t.Image)
		}
	}
	return names
}

// imageOwner returns whose image a team means by a name: its own, unless it has none and one of its templates names the operator's.
func (f *Fleet) imageOwner(team, name string) string {
	if _, err := f.Images(team).Describe(name); err != nil && slices.Contains(f.settings.Load().givenImages(team), name) {
		return ""
	}
	return team
}

// followWorkdir moves a new sandbox's workspace to the WORKDIR of its image, if that has one.
func (f *Fleet) followWorkdir(r *record) error {
	img, err := f.Images(r.ImageTeam).Get(r.Image)
	if err != nil {
		return err
	}
	dir := path.Join("/", img.Config.WorkingDir)
	if dir == "/" {
		return nil
	} else if err := sandbox.CheckImageWorkspace(dir); err != nil {
		return invalid("workspace", fmt.Errorf("is needed, as the image's WORKDIR %.255q %w", dir, err))
	}
	r.Workspace = dir
	return nil
}

// system is what a sandbox has in place of the host's system. The zero value stands for the host's.
type system struct {
	image *runtimes.Image
	// env is the image's ENV. It is nil for a rootfs.
	env map[string]string
}

// systemOf returns the system of a sandbox with the template t.
func (f *Fleet) systemOf(r *record, t config.Template) (system, error) {
	if t.RootFS != "" {
		return system{image: &runtimes.Image{Folder: t.RootFS}}, nil
	} else if r.Image == "" {
		return system{}, nil
	}
	img, err := f.Images(r.ImageTeam).Get(r.Image)
	if err != nil {
		return system{}, err
	}
	env := map[string]string{}
	for _, entry := range img.Config.Env {
		if name, value, _ := strings.Cut(entry, "="); name != "" && !strings.Contains(entry, "\x00") {
			env[name] = value
		}
	}
	return system{&runtimes.Image{Layers: f.Images(r.ImageTeam).Folders(img), User: img.Config.User}, env}, nil
}

// home returns the home folder, or "" for that of the image's user.
func (s system) home() string {
	if s.env == nil {
		return sandbox.Home
	} else if home := s.env["HOME"]; path.IsAbs(home) {
		return path.Clean(home)
	}
	return ""
}

// userPrograms returns what goes before a sandbox's PATH. An image's PATH stays as it is.
func (s system) userPrograms() string {
	if s.env != nil {
		return ""
	}
	return sandbox.Home + "/.local/bin:"
}

// profile returns a script for the system's /etc/profile.d, if it has that folder.
// Most systems' /etc/profile resets PATH, and the script puts the sandbox's own PATH first again.
func (s system) profile(searchPath string) []runtimes.Mount {
	const folder = "/etc/profile.d"
	if s.image == nil || !slices.ContainsFunc(append([]string{s.image.Folder}, s.image.Layers...), func(tree string) bool {
		info, err := os.Lstat(filepath.Join(tree, folder))
		return tree != "" && err == nil && info.IsDir()
	}) {
		return nil
	}
	searchPath = s.userPrograms() + cmp.Or(searchPath, s.env["PATH"], "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	quoted := "'" + strings.ReplaceAll(searchPath, "'", `'\''`) + "'"
	return []runtimes.Mount{{Path: folder + "/zz-sandhost.sh", Text: "export PATH=" + quoted + "\"${PATH:+:$PATH}\"\n"}}
}

// allowOwnersLocked raises the format of a stored record over a rootfs, whose files
// are about to get owners that format 1 does not have. m.mu must be held.
func (f *Fleet) allowOwnersLocked(m *member) error {
	if m.Format == 0 || m.Format >= m.format() {
		return nil
	}
	return f.saveLocked(m, m.record)
}
