package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

// mount is one --mount of a RUN. It is no mount of the kernel's: its files are a layer
// that only this step has, and what the step writes there is left out of the step's own layer.
type mount struct {
	kind, target string
	// from and source say what a bind mount shows. from is nil for the build's context.
	from   *origin
	source string
	// script is the content of a mount that holds a heredoc.
	script string
	// cacheID names the files of a cache. They are saved after the step, unless it is readOnly.
	cacheID  string
	readOnly bool
	// owner and mode are those of a cache's or a tmpfs's folder.
	owner
	mode int64
}

// mountKeys has the options of each type of mount, beside "type", "target", "ro" and "rw".
var mountKeys = map[string][]string{
	"bind":  {"from", "source"},
	"cache": {"id", "sharing", "mode", "uid", "gid"},
	"tmpfs": {"size"},
}

var mountAliases = map[string]string{"dst": "target", "destination": "target", "src": "source", "readonly": "ro", "readwrite": "rw"}

// mountOptions splits the value of --mount, and refuses what is not supported.
func mountOptions(flag string) (map[string]string, error) {
	fields, err := csv.NewReader(strings.NewReader(flag)).Read()
	if err != nil {
		return nil, fmt.Errorf("--mount=%.100s cannot be read: %w", flag, err)
	}
	options := map[string]string{"type": "bind"}
	for _, field := range fields {
		key, value, hasValue := strings.Cut(field, "=")
		key = strings.ToLower(key)
		if !hasValue {
			value = "true"
		}
		options[cmp.Or(mountAliases[key], key)] = value
	}
	kind := strings.ToLower(options["type"])
	switch options["type"] = kind; {
	case kind == "secret" || kind == "ssh":
		return nil, unsupported("RUN --mount=type="+kind, "a secret header in the network of the build's template can sign in to a host")
	case mountKeys[kind] == nil:
		return nil, unsupported(fmt.Sprintf("RUN --mount=type=%.40s", kind), "the types are bind, cache and tmpfs")
	case options["target"] == "":
		return nil, errors.New("--mount needs a target")
	}
	for key := range options {
		if known := append([]string{"type", "target", "ro", "rw"}, mountKeys[kind]...); !slices.Contains(known, key) {
			return nil, unsupported(fmt.Sprintf("the option %.40s of --mount=type=%s", key, kind), "it takes "+strings.Join(known[1:], ", "))
		}
	}
	return options, nil
}

func (p *program) compileMount(flag string) (m mount, err error) {
	options, err := mountOptions(flag)
	if err != nil {
		return m, err
	}
	if name, ok := options["from"]; ok {
		from, err := p.source(name)
		m.from = &from
		if err != nil {
			return m, err
		}
	}
	for key, value := range options {
		if options[key], err = p.expand(value, p.vars); err != nil {
			return m, err
		}
	}
	m.kind, m.target, m.source = options["type"], p.abs(options["target"]), options["source"]
	m.cacheID, m.readOnly = cmp.Or(options["id"], m.target), options["ro"] == "true" || options["rw"] == "false"
	uid, badUID := strconv.ParseUint(cmp.Or(options["uid"], "0"), 10, 31)
	gid, badGID := strconv.ParseUint(cmp.Or(options["gid"], "0"), 10, 31)
	mode, badMode := strconv.ParseUint(cmp.Or(options["mode"], "755"), 8, 12)
	m.owner, m.mode = (owner{int(uid), int(gid)}), int64(mode)
	if m.kind == "tmpfs" {
		m.mode = 0o1777
	}
	switch {
	case badUID != nil || badGID != nil || badMode != nil:
		return m, errors.New("in --mount, uid and gid are numbers, and mode is octal")
	case !slices.Contains([]string{"", "shared", "private", "locked"}, options["sharing"]):
		return m, errors.New("in --mount, sharing is shared, private or locked")
	case m.target == "/" || slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(dir string) bool { return workspace.Contains(dir, m.target) }):
		return m, unsupported("a --mount on "+m.target, "choose another target")
	}
	return m, nil
}

func (m *mount) cacheKey() string { return cacheKey(nil, "mount", m.cacheID, m.uid, m.gid, m.mode) }

// mounted is the layer of a step's mounts.
type mounted struct {
	*draft
	// targets has the resolved path of each mount.
	targets []string
}

// planMounts puts mounts, the outer ones first, over an image. Caches are empty unless withCaches is set.
func (b *builder) planMounts(ctx context.Context, below tree, mounts []mount, withCaches bool) (mounted, error) {
	all := mounted{draft: newDraft(below)}
	for _, m := range mounts {
		target, _, err := all.resolve(m.target)
		if err == nil && target == "/" {
			err = fmt.Errorf("the mount's target %s leads to /", m.target)
		}
		if err == nil {
			_, err = all.makeFolder(path.Dir(target), owner{})
		}
		if err == nil {
			err = b.planMount(ctx, all.draft, m, target, withCaches)
		}
		if err != nil {
			return all, err
		}
		all.targets = append(all.targets, target)
	}
	return all, nil
}

func (b *builder) planMount(ctx context.Context, d *draft, m mount, target string, withCaches bool) (err error) {
	var files tree = newArchive()
	source, top := "/", &node{kind: tar.TypeDir, mode: m.mode, uid: m.uid, gid: m.gid, modified: time.Now()}
	switch {
	case m.script != "":
		top, err = b.spool.add("", 0o755, strings.NewReader(m.script), nil)
	case m.kind == "bind":
		files = b.filesOf(ctx, m.from)
		if source, top, err = follow(files, m.source); err == nil && top == nil {
			err = errNotFound(files, m.source, m.from)
		}
	case m.kind == "cache" && withCaches && (!b.NoCache || b.saved[m.cacheKey()]):
		if img := b.Images.Cached(m.cacheKey()); img != nil {
			b.stepHeld, files = append(b.stepHeld, img.ID), b.browse(ctx, img)
		}
	}
	if err != nil {
		return err
	}
	d.hide(target)
	if err := d.put(target, top); err != nil || !top.isFolder() {
		return err
	}
	d.opaque[target] = true
	return (&copier{from: files, to: d}).folder(source, target)
}

// saveCaches keeps what a step has left in its cache mounts. written is the step's own files, and all those with the layers below.
func (b *builder) saveCaches(ctx context.Context, mounts []mount, targets []string, written, all tree) error {
	for i, m := range mounts {
		if m.kind != "cache" || m.readOnly {
			continue
		}
		changed, err := find(written, targets[i])
		if err != nil {
			return err
		} else if !changed.isFolder() {
			continue
		}
		d := newDraft(newArchive())
		if err := (&copier{from: all, to: d}).folder(targets[i], "/"); err != nil {
			return err
		}
		for _, inner := range targets[i+1:] {
			if rest, ok := strings.CutPrefix(inner, targets[i]+"/"); ok {
				d.hide("/" + rest)
			}
		}
		img, err := b.addLayer(ctx, nil, d)
		if err != nil {
			return err
		}
		b.stepHeld, b.saved[m.cacheKey()] = append(b.stepHeld, img.ID), true
		if err := b.Images.Cache(m.cacheKey(), img); err != nil {
			return internal(err)
		}
	}
	return nil
}
