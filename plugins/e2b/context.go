package main

// A context of the code interpreter is a record in its sandbox's store, and a session of the
// plugin that serves its language. The session starts with the context's first cell.

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	contextKeys   = "context/"
	contextFormat = 1
	maxContexts   = 256
	// The id of a language's default context is this and the language.
	defaultContextID = "default-"
)

// The languages that this plugin knows by name.
const (
	langPython     = "python"
	langJavaScript = "javascript"
	langTypeScript = "typescript"
	langBash       = "bash"
)

// kernelsToInstall names a Jupyter kernel for the languages that E2B has.
var kernelsToInstall = map[string]string{langPython: "ipykernel", "r": "IRkernel", "java": "IJava", "deno": `Deno's, with "deno jupyter --install"`}

func init() {
	route("create_context", 200, createContext)
	route("list_contexts", 200, listContexts)
	route("restart_context", 204, func(t *pdk.Task, in contextInput) (any, error) { return nil, endContext(t, in.ID, true) })
	route("remove_context", 204, func(t *pdk.Task, in contextInput) (any, error) { return nil, endContext(t, in.ID, false) })
}

type codeContext struct {
	Format   int    `json:"format"`
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
	// Session names its session, and changes at a restart. Cells counts those that have begun in it.
	Session string `json:"session"`
	Cells   int    `json:"cells"`
}

type contextInput struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func (c *codeContext) view() contextInput { return contextInput{c.ID, c.Language, c.Cwd} }

func newContext(id, language, cwd string) *codeContext {
	return &codeContext{Format: contextFormat, ID: id, Language: language, Cwd: cwd, Session: "e2b-" + pdk.Nonce()}
}

func (c *codeContext) save(t *pdk.Task) error {
	return putRecord(t, abi.PutArgs{Key: contextKeys + c.ID, Keep: true, Inherit: true}, c)
}

// findLanguage returns who runs a language. Its Plugin is "" for bash with no kernel, which this plugin runs.
func findLanguage(t *pdk.Task, name string) (abi.Language, error) {
	name = cmp.Or(strings.ToLower(strings.TrimSpace(name)), langPython)
	name = cmp.Or(map[string]string{"ts": langTypeScript, "sh": langBash}[name], name)
	language, err := pdk.Do(t, abi.LanguageFind, abi.LanguageArgs{Name: name})
	switch {
	case abi.CodeOf(err) != abi.CodeNotFound:
	case name == langTypeScript:
		language, err = pdk.Do(t, abi.LanguageFind, abi.LanguageArgs{Name: langJavaScript})
		language.Name = langTypeScript
	default:
		err = badRequest("%v, and typescript. To run %.64s, install a Jupyter kernel for it (%s), or add a [runtimes] entry to sandbox.toml",
			err, name, cmp.Or(kernelsToInstall[name], "any that has a kernelspec"))
	}
	language.Name = strings.ToLower(language.Name)
	return language, err
}

// findContext returns a context. A language's default one always exists, and has a record from its first cell on.
func findContext(t *pdk.Task, id string) (*codeContext, error) {
	if c, found, err := getRecord[*codeContext](t, "", contextKeys+id); found || err != nil {
		return c, err
	}
	if name, isDefault := strings.CutPrefix(id, defaultContextID); isDefault {
		if language, err := findLanguage(t, name); err == nil && language.Name == name {
			who, err := findUser(t, "")
			return newContext(id, name, who.Dir), err
		}
	}
	return nil, fail(404, "Context %.100s not found", id)
}

func createContext(t *pdk.Task, in contextInput) (any, error) {
	language, err := findLanguage(t, in.Language)
	if err != nil {
		return nil, err
	}
	who, err := findUser(t, "")
	if err != nil {
		return nil, err
	}
	if keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{Key: contextKeys}); err != nil {
		return nil, err
	} else if len(keys.Entries) >= maxContexts {
		return nil, fail(429, "the sandbox has %d contexts, which is the limit; remove some", maxContexts)
	}
	if !path.IsAbs(in.Cwd) {
		in.Cwd = path.Join(who.Dir, in.Cwd)
	}
	if _, err := t.ActAs("user", who.spawnAs()); err != nil {
		return nil, err
	} else if _, err := pdk.Do(t, abi.FSMkdir, abi.PathArgs{Path: in.Cwd}); err != nil {
		return nil, badRequest("cwd: %v", err)
	}
	c := newContext(newUUID(t), language.Name, in.Cwd)
	return c.view(), c.save(t)
}

// listContexts lists the default contexts, and then the others, oldest first.
func listContexts(t *pdk.Task, _ abi.None) (any, error) {
	keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{Key: contextKeys})
	defaults := []string{defaultContextID + langPython, defaultContextID + langJavaScript}
	var others []string
	for _, entry := range keys.Entries {
		if id := strings.TrimPrefix(entry.Key, contextKeys); !strings.HasPrefix(id, defaultContextID) {
			others = append(others, id)
		} else if !slices.Contains(defaults, id) {
			defaults = append(defaults, id)
		}
	}
	views := []contextInput{}
	for _, id := range append(defaults, others...) {
		if c, err := findContext(t, id); err == nil { // it may have been removed, or its language's plugin be off
			views = append(views, c.view())
		}
	}
	return views, err
}

// changeContext changes a context's record, which it makes if need be.
func changeContext(t *pdk.Task, id string, change func(*codeContext)) (*codeContext, error) {
	lock, err := t.Lock(abi.Sandbox, contextKeys+id, 0)
	if err != nil {
		return nil, err
	}
	c, err := findContext(t, id)
	if err == nil {
		change(c)
		err = c.save(t)
	}
	return c, cmp.Or(err, t.Close(lock))
}

// endContext ends a context's session, with any cell that runs in it. With restart, the context stays.
func endContext(t *pdk.Task, id string, restart bool) error {
	if _, err := t.Lock(abi.Sandbox, contextKeys+id, 0); err != nil {
		return err
	}
	c, err := findContext(t, id)
	if err != nil {
		return err
	}
	if restart {
		err = newContext(c.ID, c.Language, c.Cwd).save(t)
	} else {
		_, err = pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Key: contextKeys + id})
	}
	if err != nil {
		return err
	}
	language, err := findLanguage(t, c.Language)
	switch {
	case err != nil:
		return err
	case language.Close != "":
		input, _ := json.Marshal(map[string]string{language.CloseField: c.Session}) // strings always encode
		_, _, err = pdk.Exchange(t, abi.PluginCall, abi.CallArgs{Plugin: language.Plugin, Handler: language.Close}, input)
	}
	return err
}
