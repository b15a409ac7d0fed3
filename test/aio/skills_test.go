package aio_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func skillFile(name string) string {
	return "---\nname: " + name + "\ndescription: What " + name + " is for.\n---\n\n# Use " + name + "\n"
}

func TestSkills(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{
		Env:    []string{"AIO_SKILLS_PATH=given"},
		Config: "[templates.virtual]\nisolation = 'virtual'\n[plugins.aio.config]\nmax_skills = 12\n[plugins.policy.config]\ndeny = ['npm install']\n",
	})
	s.Put(t, "given/one/SKILL.md", skillFile("given"))
	s.Put(t, "given/broken/SKILL.md", "---\nname: [\n---\n")
	removeAll := func(t *testing.T) { s.Do(t, "DELETE", "/v1/skills", nil).OK() }

	t.Run("AIO_SKILLS_PATH", func(t *testing.T) {
		s.Get(t, "/v1/skills/metadatas").OK(J{"skills.0.name": "given", "skills.1": nil}).Has("hint", "broken/SKILL.md", "YAML")
		s.Do(t, "DELETE", "/v1/skills", nil).OK(J{"count": 1})
		s.Get(t, "/v1/skills/metadatas").OK(J{"skills": []J{}})
	})

	t.Run("a folder", func(t *testing.T) {
		defer removeAll(t)
		s.Put(t, "all/b/SKILL.md", "\ufeff---\r\nname: writer\r\ndescription: >\r\n  Writes\r\n  reports.\r\nsince: 2024-05-01\r\nmore: {1: [a, 2]}\r\n---\r\n\r\n# Écris\r\n\r\n---\r\n")
		s.Put(t, "all/b/templates/SKILL.md", skillFile("template"))
		s.Put(t, "all/deep/plain/SKILL.md", "No front matter.\n")
		s.Put(t, "elsewhere/SKILL.md", skillFile("linked"))
		run(t, s, "", "ln -s ../elsewhere all/link").OK(J{"exit_code": 0})
		register(t, s, "", "path", s.Workspace+"/all").OK(J{
			"count": 3, "registered.0.path": s.Workspace + "/all/b", "registered.1.name": "plain", "registered.2.name": "linked",
			"registered.0.metadata": J{"name": "writer", "description": "Writes reports.\n", "since": "2024-05-01", "more": J{"1": []any{"a", 2}}},
		})
		s.Get(t, "/v1/skills/writer/content").OK(J{"content": "# Écris\n\n---\n", "path": s.Workspace + "/all/b"})
		s.Get(t, "/v1/skills/metadatas?names=writer,%20plain,unknown").OK(J{"skills.0.name": "plain", "skills.1.name": "writer", "skills.2": nil})
		tool(t, s, "sandbox_load_skill", J{}).Has("data.content.0.text", "Skills Count: 3\n", "- writer\n  Writes reports.")
		tool(t, s, "sandbox_load_skill", J{"name": "plain"}).OK(J{"content.0.text": "Base Path: " + s.Workspace + "/all/deep/plain\n\nNo front matter.\n"})
		s.Post(t, "/v1/skills/register", "path=all%2Fb&name=renamed").OK(J{"registered.0.name": "renamed"})
		s.Post(t, "/v1/skills/register", J{"path": "elsewhere/SKILL.md", "name": "plain"}).OK(J{"count": 1}).Has("hint", "all/deep/plain")

		s.Do(t, "DELETE", "/v1/skills/writer", nil).OK(J{"name": "writer"})
		s.Do(t, "DELETE", "/v1/skills/writer", nil).Fails(404, `no skill "writer"`)
		s.Get(t, "/v1/skills/renamed/content").OK()
		run(t, s, "", "rm all/b/SKILL.md").OK(J{"exit_code": 0})
		s.Get(t, "/v1/skills/renamed/content").Fails(404, "lost its file")
	})

	t.Run("an archive", func(t *testing.T) {
		defer removeAll(t)
		big := strings.Repeat("0123456789abcdef", 1<<17)
		s.Put(t, "there/top/notes", "mine")
		wrapped := zipOf(t, map[string]string{"top/SKILL.md": skillFile("zipped"), `top\scripts\run.sh`: "echo ran", "top/big": big, "top/empty": "", "__MACOSX/._top": ""})
		register(t, s, "", "file", wrapped, "path", "there").OK(J{"count": 1, "registered.0.name": "zipped", "registered.0.path": s.Workspace + "/there/top"})
		run(t, s, "", "cd there/top; scripts/run.sh; cat notes empty; wc -c <big").OK(J{"stdout": "ran\nmine2097152\n"})
		register(t, s, "", "name", "other", "path", "there", "file", wrapped).OK(J{"registered.0.name": "other", "registered.0.path": s.Workspace + "/there/other"})
		register(t, s, "", "file", zipOf(t, map[string]string{"SKILL.md": skillFile("flat")})).OK(J{"registered.0.path": s.Workspace + "/skills/flat"})
		register(t, s, "", "file", zipOf(t, map[string]string{"a/SKILL.md": skillFile("a"), "b/SKILL.md": skillFile("b")})).OK(J{"count": 2})
	})

	t.Run("bad input changes nothing", func(t *testing.T) {
		damaged := []byte(zipOf(t, map[string]string{"SKILL.md": skillFile("x") + strings.Repeat("some text ", 50)}))
		damaged[60] ^= 0xff
		for archive, why := range map[string]string{
			"plain text": "not a zip archive", string(damaged): "cannot be unpacked",
			zipOf(t, map[string]string{"README.md": ""}):                               "has no SKILL.md",
			zipOf(t, map[string]string{"SKILL.md": skillFile("x"), "../out": ""}):      "outside its folder",
			zipOf(t, map[string]string{"SKILL.md": skillFile("x"), "a.link": "../.."}): "symlink",
			zipOf(t, map[string]string{"SKILL.md": skillFile("../x")}):                 `without "/"`,
			zipOf(t, map[string]string{"SKILL.md": "---\nname: x\n"}):                  "ends its front matter",
		} {
			register(t, s, "", "file", archive, "path", "untouched").Fails(422, why)
		}
		run(t, s, "", "ls untouched out").OK(J{"stdout": ""})
		s.Put(t, "twice/a/SKILL.md", skillFile("same"))
		s.Put(t, "twice/b/SKILL.md", skillFile("same"))
		s.Put(t, "none/file", "")
		for _, name := range strings.Split("abcdefghijklm", "") {
			s.Put(t, "many/"+name+"/SKILL.md", skillFile(name))
		}
		register(t, s, "").Fails(422, "path")
		register(t, s, "", "path", "missing").Fails(422, "missing")
		register(t, s, "", "path", "none").Fails(422, "no SKILL.md")
		register(t, s, "", "path", "given").Fails(422, "broken/SKILL.md", "line 2")
		register(t, s, "", "path", "twice").Fails(422, `both the skill "same"`)
		register(t, s, "", "path", "many").Fails(429, "max_skills")
		s.Get(t, "/v1/skills/metadatas").OK(J{"skills": []J{}})
	})

	t.Run("dependencies are installed, as far as the filters allow", func(t *testing.T) {
		harness.NeedPython(t, "")
		defer removeAll(t)
		s.Put(t, "needy/SKILL.md", skillFile("needy"))
		s.Put(t, "needy/requirements.txt", "--no-index\npip\n")
		s.Put(t, "needy/package.json", "{}")
		register(t, s, "", "path", "needy").Has("hint", "npm install")
		s.Get(t, "/v1/skills/metadatas").OK(J{"skills.0.dependency_commands.0.success": true, "skills.0.dependency_commands.1.success": false}).
			Has("data.skills.0.dependency_commands.0.stdout", "already satisfied").Has("data.skills.0.dependency_commands.1.stderr", "deny rule")
		if sessions := string(s.Get(t, "/v1/bash/sessions").Body); strings.Contains(sessions, "skill-") {
			t.Errorf("a session is left: %s", sessions)
		}
	})

	t.Run("each sandbox has its own, which outlast a stop", func(t *testing.T) {
		id := s.Post(t, "/v1/sandboxes", J{"template": "virtual"}).OK().Text("data.id")
		register(t, s, "/sandboxes/"+id, "file", zipOf(t, map[string]string{"SKILL.md": skillFile("kept")})).OK()
		s.Get(t, "/v1/skills/kept/content").Fails(404)
		s.Post(t, "/v1/sandboxes/"+id+"/stop", nil).OK()
		s.Get(t, "/sandboxes/"+id+"/v1/skills/kept/content").OK(J{"content": "# Use kept\n"})
	})
}
