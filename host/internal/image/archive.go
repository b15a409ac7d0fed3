package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// maxMembers bounds the files of an archive of images, and maxMemberName their names. A tar with more is a flat one.
	maxMembers    = 10_000
	maxMemberName = 512
	// maxArchived bounds the images of one archive.
	maxArchived = 256
)

// systemFolders are at the top of a flat tar, and of no archive of images.
var systemFolders = []string{"bin", "boot", "dev", "etc", "home", "lib", "opt", "proc", "root", "run", "sbin", "tmp", "usr", "var"}

// archive is a tar in a nameless file. An archive of images may list them last, so it cannot be read as a stream.
type archive struct {
	*scratch
	// flat says that the tar is a system itself. The file may then hold only its start.
	flat    bool
	members map[string]member
	// root is the folder of the tar that holds the layout.
	root string
}

// member is a file of an archive, or a link to another.
type member struct {
	offset, size int64
	link         string
}

// readArchive reads a tar until it is known to be flat, or else to its end. The caller closes the result.
func (s *Store) readArchive(ctx context.Context, stream io.Reader) (*archive, error) {
	file, err := s.newScratch(ctx)
	if err != nil {
		return nil, err
	}
	a := &archive{scratch: file, members: map[string]member{}}
	if err := a.index(io.TeeReader(&boundedReader{stream, int64(s.MaxSize()), s.errTooLarge()}, a)); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

// index notes where each member lies in the file, which reading from the stream fills.
func (a *archive) index(stream io.Reader) error {
	reader := tar.NewReader(stream)
	for count := 0; ; count++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) && count > 0 {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return a.explain(err, count)
		}
		name := path.Join("/", header.Name)
		top, _, _ := strings.Cut(name[1:], "/")
		a.flat = slices.Contains(systemFolders, top) || count >= maxMembers || len(name)+len(header.Linkname) > maxMemberName
		if a.flat {
			return nil
		}
		switch header.Typeflag {
		case tar.TypeReg:
			a.members[name] = member{offset: a.size, size: header.Size}
		case tar.TypeSymlink:
			a.members[name] = member{link: path.Join(path.Dir(name), header.Linkname)}
		case tar.TypeLink:
			a.members[name] = member{link: path.Join("/", header.Linkname)}
		}
		if name == "/"+top+"/oci-layout" { // a tar of the layout's folder, not of its content
			a.root = top
		}
	}
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return a.explain(err, len(a.members))
	}
	if a.has("repositories") && !a.has("manifest.json") {
		return badImage("the archive is from a Docker older than 1.10; load and save it with a newer one")
	}
	a.flat = !a.has("oci-layout") && !a.has("manifest.json")
	return nil
}

// explain words the failure to read a tar, of which count members have been read.
func (a *archive) explain(err error, count int) error {
	if _, writing := errors.AsType[*fs.PathError](err); writing {
		return err
	} else if count == 0 && (a.size == 0 || errors.Is(err, io.EOF)) && (errors.Is(err, io.EOF) || errors.Is(err, errCutOff)) {
		return badImage("the archive is empty")
	} else if count == 0 && (errors.Is(err, tar.ErrHeader) || errors.Is(err, errCutOff)) {
		return badImage(`this is no tar archive; send the output of "docker save", an OCI archive, or a tar of a system, plain or with gzip, zstd, xz or bzip2`)
	}
	return unreadable(err)
}

func (a *archive) has(name string) bool {
	_, err := a.open(name)
	return err == nil
}

func (a *archive) open(name string) (*io.SectionReader, error) {
	const maxLinks = 8
	m, ok := a.members[path.Join("/", a.root, name)]
	for i := 0; ok && m.link != "" && i < maxLinks; i++ {
		m, ok = a.members[m.link]
	}
	if !ok || m.link != "" {
		return nil, badImage("the archive lacks %.200q", name)
	}
	return io.NewSectionReader(a.file, m.offset, m.size), nil
}

func (a *archive) read(name string, limit int64) ([]byte, error) {
	file, err := a.open(name)
	if err != nil {
		return nil, err
	}
	return readAtMost(file, limit, "the archive's "+name)
}

func (a *archive) decode(name string, into any) error {
	text, err := a.read(name, maxManifest)
	if err != nil {
		return err
	} else if err := json.Unmarshal(text, into); err != nil {
		return badImage("the archive's %s is damaged: %.300v", name, err)
	}
	return nil
}

func blobPath(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }

func (a *archive) manifest(_ context.Context, d v1.Descriptor) ([]byte, error) {
	return a.read(blobPath(d), maxManifest)
}

func (a *archive) blob(_ context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	file, err := a.open(blobPath(d))
	return io.NopCloser(file), err
}

// archived is one image of an archive.
type archived struct {
	names []string
	plan  func() (plan, error)
}

// images lists the archive's images. A newer Docker writes both kinds of list, and only OCI's has every platform.
func (a *archive) images(ctx context.Context) (entries []archived, err error) {
	if a.has("manifest.json") {
		entries, err = a.dockerImages()
	}
	if !a.has("manifest.json") || a.has("index.json") && errors.Is(err, errPlatform) {
		entries, err = a.ociImages(ctx)
	}
	if err == nil && len(entries) == 0 {
		return nil, badImage("the archive lists no image")
	} else if len(entries) > maxArchived {
		return nil, errTooManyImages
	}
	return entries, err
}

var errTooManyImages = badImage("the archive lists more than %d images, which is the limit", maxArchived)

// digestInName finds the digest that "docker save" names a config after.
var digestInName = regexp.MustCompile(`\b([0-9a-f]{64})(\.json)?$`)

// dockerImages reads the list of "docker save".
func (a *archive) dockerImages() (entries []archived, err error) {
	var list []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := a.decode("manifest.json", &list); err != nil {
		return nil, err
	} else if len(list) > maxArchived {
		return nil, errTooManyImages
	}
	var skipped error
	for _, item := range list {
		entry := archived{item.RepoTags, func() (plan, error) { return a.dockerPlan(item.Config, item.Layers) }}
		p, err := entry.plan()
		if err == nil {
			_, err = p.parse()
		}
		switch {
		case errors.Is(err, errPlatform):
			skipped = err
		case err != nil:
			return nil, err
		default:
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		return nil, skipped
	}
	return entries, nil
}

func (a *archive) dockerPlan(configName string, layerNames []string) (p plan, err error) {
	if p.configFile, err = a.read(configName, maxConfigFile); err != nil {
		return p, err
	} else if m := digestInName.FindStringSubmatch(configName); m != nil && m[1] != sum(string(p.configFile)) {
		return p, badImage("the content of the archive's %.200s does not match its digest", configName)
	}
	for _, name := range layerNames {
		file, err := a.open(name)
		if err != nil {
			return p, err
		}
		p.layers = append(p.layers, plannedLayer{file.Size(), func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil
		}})
	}
	return p, nil
}

// ociImages reads the index of an OCI layout. Entries with a platform are one image if they share their name.
func (a *archive) ociImages(ctx context.Context) (entries []archived, err error) {
	var index manifest
	if err := a.decode("index.json", &index); err != nil {
		return nil, err
	} else if len(index.Manifests) > maxArchived {
		return nil, errTooManyImages
	}
	places := map[v1.Hash]int{}
	for _, d := range index.Manifests {
		if d.Platform != nil {
			chosen, err := choose(slices.DeleteFunc(slices.Clone(index.Manifests), func(other v1.Descriptor) bool { return ociName(other) != ociName(d) }))
			if err != nil && d.Platform.OS != "unknown" {
				return nil, err
			} else if chosen.Digest != d.Digest {
				continue
			}
		}
		if _, seen := places[d.Digest]; !seen {
			places[d.Digest] = len(entries)
			entries = append(entries, archived{plan: func() (plan, error) {
				text, err := readManifest(ctx, a, d)
				if err != nil {
					return plan{}, err
				}
				return resolve(ctx, a, text)
			}})
		}
		if entry := &entries[places[d.Digest]]; ociName(d) != "" {
			entry.names = append(entry.names, ociName(d))
		}
	}
	return entries, nil
}

// tagAlone matches what some tools write in place of a name.
var tagAlone = regexp.MustCompile(`^(latest|v?[0-9][^/:]*)$`)

// ociName returns the name of an entry of a layout's index, or "".
func ociName(d v1.Descriptor) string {
	for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
		if name := d.Annotations[key]; name != "" && !tagAlone.MatchString(name) && CheckName(name) == nil {
			return name
		}
	}
	return ""
}
