package pdktest

import (
	"cmp"
	"maps"
	"path"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

func fsDescribe(c *call, args abi.DescribeArgs) (abi.Described, error) {
	out := abi.Described{Files: []abi.FileDetail{}}
	for _, name := range args.Paths {
		f, err := c.host.reachFile(name, reading, "")
		if abi.CodeOf(err) == abi.CodeNotFound {
			continue
		} else if err != nil {
			return out, err
		}
		f.Path = name
		detail := abi.FileDetail{File: f.FileInfo, Owner: cmp.Or(f.owner, "user"), Group: cmp.Or(f.owner, "user"), Attributes: map[string]string{}}
		for key, value := range f.attributes {
			if rest, ok := strings.CutPrefix(key, args.Attributes); ok && args.Attributes != "" {
				detail.Attributes[rest] = value
			}
		}
		out.Files = append(out.Files, detail)
	}
	return out, nil
}

// fsRename tells a watch of a removal and a creation.
func fsRename(c *call, args abi.RenameArgs) (none abi.None, _ error) {
	h := c.host
	from, missing := h.reachFile(args.From, writing, "")
	to, denied := h.reach(args.To, writing)
	_, noFolder := h.lookUp(path.Dir(to), abi.TypeDir)
	if err := cmp.Or(missing, denied, noFolder); err != nil || from.Path == to {
		return none, err
	} else if len(h.files.below(to)) > 0 {
		return none, fileError(to, "ENOTEMPTY")
	}
	before := maps.Clone(h.files)
	h.removeAll(from.Path)
	for _, rel := range append([]string{""}, before.below(from.Path)...) {
		f := before[path.Join(from.Path, rel)]
		f.Path = path.Join(to, rel)
		h.files[f.Path] = f
		h.recordChange("create", f.FileInfo)
	}
	return none, nil
}

func fsChange(c *call, args abi.FileChange) (none abi.None, _ error) {
	f, err := c.host.reachFile(args.Path, writing, "")
	if err != nil {
		return none, err
	}
	if args.Owner != "" {
		account, err := c.host.findUser(args.Owner)
		if err != nil {
			return none, err
		}
		f.owner = account.Name
	}
	if args.Prefix != "" {
		changed := map[string]string{}
		maps.Copy(changed, f.attributes)
		maps.DeleteFunc(changed, func(key, _ string) bool { return strings.HasPrefix(key, args.Prefix) })
		for key, value := range args.Attributes {
			changed[args.Prefix+key] = value
		}
		f.attributes = changed
	}
	c.host.files[f.Path] = f
	return none, nil
}
