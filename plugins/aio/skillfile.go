package main

import (
	"errors"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	skillFile      = "SKILL.md"
	maxSkillFile   = 1 << 20
	maxFrontMatter = 16 << 10
	// maxSkillDepth is how far below a folder its skills' files may lie.
	maxSkillDepth = 6
)

var (
	frontMatterStart = regexp.MustCompile(`\A\s*---[ \t]*\n`)
	frontMatterEnd   = regexp.MustCompile(`(?m)^---[ \t]*$`)
	// namePattern admits what can be a folder's name and one segment of a URL.
	namePattern = regexp.MustCompile(`^[^/\p{Cc}]{1,128}$`)
)

// findSkills returns the folder if it is a skill, or else the skills below it.
func findSkills(t *pdk.Task, folder string) (folders []string, err error) {
	if path.Base(folder) == skillFile {
		folder = path.Dir(folder)
	}
	if folder, err = t.Dir("path", folder); err != nil {
		return nil, err
	} else if _, err := t.Stat(path.Join(folder, skillFile)); err == nil {
		return []string{folder}, nil
	}
	found, err := pdk.Do(t, abi.FSWalk, abi.WalkArgs{Path: folder, Filter: abi.Filter{Depth: maxSkillDepth, Exclude: []string{".git", "node_modules"}, Include: []string{skillFile}}, FilesOnly: true})
	if err != nil {
		return nil, err
	} else if found.Cut != "" {
		return nil, pdk.Invalid("path", "%s is too large to search (%s); name a folder closer to the skills", folder, found.Cut)
	}
	for _, file := range found.Entries {
		folders = append(folders, path.Join(folder, path.Dir(file.Path)))
	}
	// A walk enters no symlink, and installers of skills often link each into the folder.
	entries, err := pdk.Do(t, abi.FSList, abi.PathArgs{Path: folder})
	for _, entry := range entries.Entries {
		if linked := path.Join(folder, entry.Path); entry.Type == abi.TypeSymlink {
			if file, err := t.Stat(path.Join(linked, skillFile)); err == nil {
				folders = append(folders, path.Dir(file.Path))
			}
		}
	}
	if folders = outermost(folders); err == nil && len(folders) == 0 {
		err = pdk.Invalid("path", "there is no %s in %s, nor in a folder below it", skillFile, folder)
	} else if len(folders) > settings.MaxSkills {
		err = pdk.Fail(429, "%s has %d skills, and the limit is %d, which is plugins.aio.config.max_skills", folder, len(folders), settings.MaxSkills)
	}
	return folders, err
}

// outermost leaves out the folders that lie in another, where a SKILL.md is only a template or an example.
func outermost(folders []string) (kept []string) {
	slices.Sort(folders)
	for _, folder := range folders {
		if !slices.ContainsFunc(kept, func(outer string) bool { return outer == "." || strings.HasPrefix(folder+"/", outer+"/") }) {
			kept = append(kept, folder)
		}
	}
	return kept
}

// readSkill returns the skill in a folder, and its instructions.
func readSkill(t *pdk.Task, folder string) (s skill, instructions string, err error) {
	file := path.Join(folder, skillFile)
	_, data, err := pdk.Exchange(t, abi.FSRead, abi.FileReadArgs{Path: file, Length: maxSkillFile + 1}, nil)
	if err != nil {
		return s, "", err
	}
	if s, instructions, err = parseSkill(data, folder); err != nil {
		return s, "", pdk.Invalid("path", "%s %v", file, err)
	}
	return s, instructions, nil
}

// parseSkill reads a SKILL.md. A skill whose front matter has no name is named after its folder.
func parseSkill(data []byte, folder string) (s skill, instructions string, err error) {
	if len(data) > maxSkillFile {
		return s, "", fmt.Errorf("is larger than %d bytes", maxSkillFile)
	}
	text, isText := decodeText(data, "")
	if !isText {
		return s, "", errors.New("is not UTF-8 text")
	}
	instructions = strings.ReplaceAll(text, "\r\n", "\n")
	s = skill{Name: path.Base(folder), Path: folder, Metadata: map[string]any{}, DependencyCommands: []installation{}}
	if start := frontMatterStart.FindString(instructions); start != "" {
		rest := instructions[len(start):]
		end := frontMatterEnd.FindStringIndex(rest)
		if end == nil || end[0] > maxFrontMatter {
			return s, "", fmt.Errorf(`has no line "---" that ends its front matter within %d bytes`, maxFrontMatter)
		}
		// A newline stands in for the opening "---", so that an error has the file's line numbers.
		if err := yaml.Unmarshal([]byte("\n"+rest[:end[0]]), &s.Metadata); err != nil {
			return s, "", fmt.Errorf("has front matter that is not a YAML mapping: %w; a value with \": \" in it needs quotes", err)
		}
		s.Metadata, instructions = forJSON(s.Metadata).(map[string]any), strings.TrimLeft(rest[end[1]:], "\n")
	}
	if name := s.Metadata["name"]; name != nil {
		s.Name = strings.TrimSpace(fmt.Sprint(name))
	}
	if !namePattern.MatchString(s.Name) || s.Name == "." || s.Name == ".." {
		return s, "", fmt.Errorf(`names its skill %q, and a name has 1 to 128 characters, without "/"`, s.Name)
	}
	return s, instructions, nil
}

// forJSON turns what YAML has and JSON lacks into text: dates, keys of other types, and numbers that are not finite.
func forJSON(value any) any {
	object := map[string]any{}
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			object[key] = forJSON(member)
		}
		return object
	case map[any]any:
		for key, member := range v {
			object[fmt.Sprint(key)] = forJSON(member)
		}
		return object
	case []any:
		for i, item := range v {
			v[i] = forJSON(item)
		}
	case time.Time:
		return strings.TrimSuffix(v.Format(time.RFC3339Nano), "T00:00:00Z")
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}
