package main

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// skillKey and a name make the key under which the store has a skill. The "1" is the format.
	skillKey = "skill/1/"
	// scannedKey is set once skills_path has been read. It is not kept, so each start of the sandbox reads that again.
	scannedKey = "scanned"
)

type skill struct {
	Name               string         `json:"name"`
	Path               string         `json:"path"`
	Metadata           map[string]any `json:"metadata"`
	DependencyCommands []installation `json:"dependency_commands"`
}

type registerInput struct {
	File string `json:"file"`
	Path string `json:"path"`
	Name string `json:"name"`
}

type registration struct {
	Count      int     `json:"count"`
	Registered []skill `json:"registered"`
}

func register(t *pdk.Task, in registerInput) (out registration, err error) {
	archive, err := receive(t)
	folder := in.Path
	switch {
	case err != nil:
	case len(archive) > 0: // AIO's SDK requires a file, so its users send an empty one with a folder's path
		folder, err = unpack(t, archive, in)
	case folder == "":
		err = pdk.Invalid("path", "is required unless file has a zip archive")
	}
	if err != nil {
		return out, err
	}
	folders, err := findSkills(t, folder)
	if err != nil {
		return out, err
	}
	skills := make([]skill, len(folders))
	for i, folder := range folders {
		if skills[i], _, err = readSkill(t, folder); err != nil {
			return out, err
		}
	}
	if in.Name != "" && len(skills) == 1 {
		skills[0].Name = in.Name
	} else if in.Name != "" && len(archive) == 0 {
		return out, pdk.Invalid("name", "is for one skill, and %s has %d", folder, len(skills))
	}
	if err := save(t, skills); err != nil { // first, so that nothing is installed for a skill that is refused
		return out, err
	}
	if installDependencies(t, skills) {
		err = save(t, skills)
	}
	return registration{Count: len(skills), Registered: skills}, err
}

// save registers skills, each in place of any with its name. If they do not all fit, it registers none.
func save(t *pdk.Task, skills []skill) error {
	unlock, err := openRegistry(t)
	if err != nil {
		return err
	}
	defer unlock()
	names, err := registeredNames(t)
	if err != nil {
		return err
	}
	paths := map[string]string{}
	for _, s := range skills {
		if other, twice := paths[s.Name]; twice {
			return pdk.Invalid("path", "%s and %s are both the skill %q; rename one", other, s.Path, s.Name)
		}
		paths[s.Name] = s.Path
		if !slices.Contains(names, s.Name) {
			names = append(names, s.Name)
		} else if old, err := get(t, s.Name); err == nil && old.Path != s.Path {
			t.AddHint(fmt.Sprintf("The skill %q replaces the one in %s.", s.Name, old.Path))
		}
	}
	if len(names) > settings.MaxSkills {
		return pdk.Fail(429, "that would make %d skills, and the limit is %d; delete some, or raise plugins.aio.config.max_skills", len(names), settings.MaxSkills)
	}
	for _, s := range skills {
		if err := put(t, s, true); err != nil {
			return err
		}
	}
	return nil
}

// openRegistry takes the lock on the sandbox's skills. The first use adds those in skills_path.
func openRegistry(t *pdk.Task) (unlock func(), err error) {
	lock, err := t.Lock(abi.Sandbox, "skills", 0)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = t.Close(lock) } // the task's end frees it too
	if _, err := pdk.Do(t, abi.StoreGet, abi.KeyArgs{Key: scannedKey}); err == nil || settings.SkillsPath == "" {
		return unlock, nil
	}
	if err := addConfigured(t); err != nil {
		t.AddHint(fmt.Sprintf("No skill comes from AIO_SKILLS_PATH (plugins.aio.config.skills_path), which must be a folder that the sandbox sees: %v.", err))
	}
	return unlock, nil
}

// addConfigured registers the skills in skills_path until the sandbox stops. One that a client has registered keeps its name.
func addConfigured(t *pdk.Task) error {
	folders, err := findSkills(t, settings.SkillsPath)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		s, _, err := readSkill(t, folder)
		if _, missing := get(t, s.Name); err == nil && missing != nil {
			err = put(t, s, false)
		}
		if err != nil {
			t.Logf("warn", "the skill in %s is left out: %v", folder, err)
			t.AddHint(fmt.Sprintf("A skill is left out: %v.", err))
		}
	}
	_, err = pdk.Do(t, abi.StorePut, abi.PutArgs{Key: scannedKey})
	return err
}

func put(t *pdk.Task, s skill, keep bool) error {
	value, err := json.Marshal(s)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.StorePut, abi.PutArgs{Key: skillKey + s.Name, Keep: keep, Inherit: keep}, value)
	}
	return err
}

func get(t *pdk.Task, name string) (s skill, err error) {
	_, value, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Key: skillKey + name}, nil)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return s, pdk.Fail(404, "there is no skill %q; GET /v1/skills/metadatas lists them", name)
	} else if err != nil {
		return s, err
	}
	return s, json.Unmarshal(value, &s)
}

func registeredNames(t *pdk.Task) (names []string, err error) {
	keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{Key: skillKey})
	for _, entry := range keys.Entries {
		names = append(names, strings.TrimPrefix(entry.Key, skillKey))
	}
	return names, err
}

type listInput struct {
	Names string `json:"names"`
}

type listing struct {
	Skills []skill `json:"skills"`
}

func list(t *pdk.Task, in listInput) (listing, error) {
	out := listing{Skills: []skill{}}
	unlock, err := openRegistry(t)
	if err != nil {
		return out, err
	}
	defer unlock()
	names, err := registeredNames(t)
	for _, name := range names {
		if in.Names != "" && !slices.ContainsFunc(strings.Split(in.Names, ","), func(wanted string) bool { return strings.TrimSpace(wanted) == name }) {
			continue
		}
		s, err := get(t, name)
		if err != nil {
			return out, err
		}
		out.Skills = append(out.Skills, s)
	}
	return out, err
}

type named struct {
	Name string `json:"name"`
}

type skillContent struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Content string `json:"content"`
}

func content(t *pdk.Task, in named) (out skillContent, err error) {
	unlock, err := openRegistry(t)
	if err != nil {
		return out, err
	}
	s, err := get(t, in.Name)
	unlock()
	if err != nil {
		return out, err
	}
	if _, err := t.Stat(path.Join(s.Path, skillFile)); abi.CodeOf(err) == abi.CodeNotFound {
		return out, pdk.Fail(404, "the skill %q has lost its file %s/%s; put that back, or delete the skill", s.Name, s.Path, skillFile)
	}
	_, instructions, err := readSkill(t, s.Path)
	return skillContent{Name: s.Name, Path: s.Path, Content: instructions}, err
}

func remove(t *pdk.Task, in named) (skill, error) {
	unlock, err := openRegistry(t)
	if err != nil {
		return skill{}, err
	}
	defer unlock()
	s, err := get(t, in.Name)
	if err == nil {
		_, err = pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Key: skillKey + in.Name})
	}
	return s, err
}

type removed struct {
	Count int `json:"count"`
}

func removeAll(t *pdk.Task, _ struct{}) (removed, error) {
	unlock, err := openRegistry(t)
	if err != nil {
		return removed{}, err
	}
	defer unlock()
	names, err := registeredNames(t)
	for _, name := range names {
		if _, err := pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Key: skillKey + name}); err != nil {
			return removed{}, err
		}
	}
	return removed{Count: len(names)}, err
}

// load is the MCP tool. Its texts have the form of AIO's, which prompts may describe.
func load(t *pdk.Task, in named) (string, error) {
	if in.Name != "" {
		s, err := content(t, in)
		return fmt.Sprintf("Base Path: %s\n\n%s", s.Path, s.Content), err
	}
	all, err := list(t, listInput{})
	text := fmt.Appendf(nil, "Skills Count: %d\n", len(all.Skills))
	for _, s := range all.Skills {
		description, _ := s.Metadata["description"].(string)
		text = fmt.Appendf(text, "\n- %s\n  %s", s.Name, strings.TrimSpace(description))
	}
	return string(text), err
}
