package image

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// tag is the record of a name, or of a cached step's key. It holds an image.
type tag struct {
	head
	// Name is the image's own id for an image that was stored without a name.
	Name  string `json:"name"`
	Image string `json:"image"`
	// Digest is that of the manifest that a registry had under the name.
	Digest    string    `json:"digest,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// usedAt is when a build last took a cached step, since the server started. It is under [Store.mu].
	usedAt time.Time
}

func (s *Store) tags(dir string) map[string]*tag {
	if dir == cacheDir {
		return s.cache
	}
	return s.names
}

func (s *Store) loadTags() (err error) {
	for _, dir := range []string{namesDir, cacheDir} {
		tags, failed := readRecords[tag](s, dir)
		if failed != nil {
			return failed
		}
		for _, t := range tags {
			if failed := s.Retain(t.Image); failed == nil {
				s.tags(dir)[t.Name] = t
			} else if dir == cacheDir {
				s.removeRecord(s.recordPath(dir, t.head))
			} else {
				err = errors.Join(err, fmt.Errorf("%w; to do without the image %q, delete %s", failed, t.Name, s.recordPath(dir, t.head)))
			}
		}
	}
	return err
}

// setTag points a name or key at an image that the caller holds.
func (s *Store) setTag(dir string, t tag) error {
	t.head, t.CreatedAt = head{format, sum(t.Name)}, stored.Now()
	previous, err := s.writeTag(dir, &t)
	if previous != nil {
		s.Release(previous.Image)
	}
	return stored.Explain("naming the image", err)
}

func (s *Store) writeTag(dir string, t *tag) (previous *tag, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if dir == namesDir {
		if err := s.checkCount(t.Name); err != nil {
			return nil, err
		}
	}
	if err := stored.Write(s.recordPath(dir, t.head), t); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.images[t.Image].uses++
	previous = s.tags(dir)[t.Name]
	s.tags(dir)[t.Name] = t
	return previous, nil
}

// checkCount refuses names that would be more than images.max allows.
func (s *Store) checkCount(names ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := map[string]bool{}
	for _, name := range names {
		if s.names[name] == nil {
			added[name] = true
		}
	}
	if limit := s.settings().Max; len(added) > 0 && len(s.names)+len(added) > limit {
		return abi.Errorf(abi.CodeLimit, "images would have more than %d names, which is the limit; remove some, or raise images.max", limit)
	}
	return nil
}

// removeTags removes the names or keys that choose returns. It calls choose with s.mu held.
func (s *Store) removeTags(dir string, choose func() []*tag) (removed []*tag, err error) {
	s.writing.Lock()
	s.mu.Lock()
	for _, t := range choose() {
		if err = os.Remove(s.recordPath(dir, t.head)); err != nil {
			break
		}
		delete(s.tags(dir), t.Name)
		removed = append(removed, t)
	}
	s.mu.Unlock()
	s.writing.Unlock()
	for _, t := range removed {
		s.Release(t.Image)
	}
	return removed, err
}

// Name gives a name to an image that the caller holds, and takes it from any
// other. With the name "" the image is listed, and kept, under its id alone.
func (s *Store) Name(img *Image, name string) (Info, error) {
	if err := CheckName(name); err != nil {
		return Info{}, err
	}
	t := tag{Name: storedName(img, name), Image: img.ID}
	if err := s.setTag(namesDir, t); err != nil {
		return Info{}, err
	}
	return s.describe(t), nil
}

// storedName returns the spelling under which a checked name is stored.
func storedName(img *Image, name string) string {
	if ref, err := parseReference(name); err == nil {
		return ref.text
	}
	return img.ID
}

// findLocked returns the name that text spells, or else all names of the image that it is an id of. s.mu must be held.
func (s *Store) findLocked(text string) (found []*tag) {
	ref, err := parseReference(text)
	if t := s.names[ref.text]; err == nil && t != nil {
		return []*tag{t}
	}
	byID, byDigest := idPattern.MatchString(text), err == nil && ref.byDigest()
	if !byID && !byDigest {
		return nil
	}
	for _, t := range s.names {
		if byID && strings.HasPrefix(t.Image, idPrefix+strings.TrimPrefix(text, idPrefix)) ||
			byDigest && t.Digest == ref.Identifier() && strings.HasPrefix(t.Name, ref.repository+":") {
			found = append(found, t)
		}
	}
	if slices.ContainsFunc(found, func(t *tag) bool { return t.Image != found[0].Image }) {
		return nil // too short a start of an id
	}
	slices.SortFunc(found, func(a, b *tag) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// useLocal returns a listed image with a hold, or nil.
func (s *Store) useLocal(text string) (*Image, *tag) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.findLocked(text)
	if len(found) == 0 {
		return nil, nil
	}
	e := s.images[found[0].Image]
	e.uses++
	return &e.Image, found[0]
}

// Delete removes a name, or by an id all names of an image. Its layers stay for as long as anything is built on them.
func (s *Store) Delete(text string) error {
	img, _ := s.useLocal(text)
	if img == nil {
		return errNoImage(text)
	}
	defer s.Release(img.ID)
	if _, err := s.removeTags(namesDir, func() []*tag { return s.findLocked(text) }); err != nil {
		return err
	}
	return s.uncacheLayers(img.Layers)
}

// Info describes an image to its clients.
type Info struct {
	ID string `json:"id"`
	// Name is the name that was asked about, or else the first of Names.
	Name  string   `json:"name,omitempty"`
	Names []string `json:"names"`
	// Digest is that of the manifest that Name was pulled as.
	Digest string `json:"digest,omitempty"`
	// Team is the owner, and empty for the operator.
	Team string `json:"team,omitempty"`
	// Replica is the server of a cluster that has it.
	Replica *int `json:"replica,omitempty"`
	// Bytes is the space that its layers take, with those that it shares.
	Bytes   int64             `json:"bytes"`
	Layers  []string          `json:"layers"`
	Env     []string          `json:"env"`
	Workdir string            `json:"workdir,omitempty"`
	User    string            `json:"user,omitempty"`
	Labels  map[string]string `json:"labels"`
	// Entrypoint, Cmd and Ports are only for clients to read: a sandbox starts nothing by itself.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Ports      []string `json:"ports,omitempty"`
	// CreatedAt is when this server stored it.
	CreatedAt time.Time `json:"created_at"`
}

// describeLocked describes an image by one of its names, and leaves Names empty. s.mu must be held.
func (s *Store) describeLocked(t *tag) Info {
	e := s.images[t.Image]
	info := Info{
		ID: t.Image, Names: []string{}, Digest: t.Digest, Team: s.opts.Team, Replica: s.opts.Replica, Bytes: s.sizeLocked(e.Layers), Layers: append([]string{}, e.Layers...),
		Env: append([]string{}, e.Config.Env...), Workdir: e.Config.WorkingDir, User: e.Config.User, Labels: map[string]string{}, CreatedAt: e.CreatedAt,
		Entrypoint: e.Config.Entrypoint, Cmd: e.Config.Cmd, Ports: slices.Sorted(maps.Keys(e.Config.ExposedPorts)),
	}
	if t.Name != t.Image {
		info.Name = t.Name
	}
	maps.Copy(info.Labels, e.Config.Labels)
	return info
}

// describe describes an image that the caller holds.
func (s *Store) describe(t tag) Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := s.describeLocked(&t)
	for name, other := range s.names {
		if other.Image == t.Image && name != t.Image {
			info.Names = append(info.Names, name)
		}
	}
	slices.Sort(info.Names)
	if info.Name == "" && len(info.Names) > 0 {
		info.Name = info.Names[0]
	}
	return info
}

// Describe describes a listed image, by a name or its id.
func (s *Store) Describe(text string) (Info, error) {
	img, t := s.useLocal(text)
	if img == nil {
		return Info{}, errNoImage(text)
	}
	defer s.Release(img.ID)
	return s.describe(*t), nil
}

// List describes the listed images, oldest first.
func (s *Store) List() []Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	infos, places := []Info{}, map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(s.names)) {
		t := s.names[name]
		if _, seen := places[t.Image]; !seen {
			places[t.Image] = len(infos)
			infos = append(infos, s.describeLocked(t))
		}
		if info := &infos[places[t.Image]]; name != t.Image {
			info.Name, info.Names = cmp.Or(info.Name, name), append(info.Names, name)
		}
	}
	slices.SortStableFunc(infos, func(a, b Info) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return infos
}
