package scaffold

import (
	"bytes"
	"cmp"
	"fmt"
	"go/format"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/sandhost/sandhost"
)

// Bundled lists the plugins that [From] can copy.
func Bundled() []string {
	names, _ := fs.Glob(sandhost.PluginSources(), "*/"+manifestFile) // the pattern is valid
	for i, manifest := range names {
		names[i] = path.Dir(manifest)
	}
	return names
}

// From writes a bundled plugin's source and tests into dir, which must be empty or absent.
// Under its own name the copy is unchanged, and replaces the bundled plugin. Under any
// other it claims other routes, tools and languages, so that it can run beside that
// plugin. From returns a line for each such change.
func From(dir, name, bundled string) (changes []string, _ error) {
	if !slices.Contains(Bundled(), bundled) {
		return nil, fmt.Errorf("there is no bundled plugin %q; there are %s", bundled, strings.Join(Bundled(), ", "))
	}
	if err := checkTarget(dir, name); err != nil {
		return nil, err
	}
	source, err := readFiles(sandhost.PluginSources(), bundled)
	if err != nil {
		return nil, err
	}
	if name != bundled {
		if changes, err = rename(source, bundled, name); err != nil {
			return nil, err
		}
	}
	module, err := render(name, "template/go/go.mod.tmpl", "template/go/.gitignore.tmpl")
	if err != nil {
		return nil, err
	}
	maps.Copy(source, module)
	if err := requireLibraries(source); err != nil {
		return nil, err
	}
	if err := source.write(dir); err != nil {
		return nil, err
	}
	return changes, supplyPDK(dir)
}

var (
	// libraryImport matches a line of an import block whose path starts with a host name.
	libraryImport = regexp.MustCompile(`(?m)^\t(?:\w+ )?"([\w-]+\.[\w.-]+/[^" ]+)"$`)
	requireBlock  = regexp.MustCompile(`(?ms)^require \(.*?^\)\n`)
)

// requireLibraries gives a copy that imports libraries Sandhost's own requirements, so that it builds with the same versions.
func requireLibraries(source files) error {
	isLibrary := func(match [][]byte) bool { return !bytes.HasPrefix(match[1], []byte(pdkModule+"/")) }
	for name, text := range source {
		if path.Ext(name) != ".go" || !slices.ContainsFunc(libraryImport.FindAllSubmatch(text, -1), isLibrary) {
			continue
		}
		ours, err := fs.ReadFile(sandhost.Module(), "go.mod")
		if err != nil {
			return err
		}
		for _, block := range requireBlock.FindAll(ours, -1) {
			source["go.mod"] = slices.Concat(source["go.mod"], []byte("\n"), block)
		}
		source["go.sum"], err = fs.ReadFile(sandhost.Module(), "go.sum")
		return err
	}
	return nil
}

// CanRunBeside reports whether a renamed copy leaves a bundled plugin all of its work.
// That is not so if its languages have no names to change, but take those of runtimes.
func CanRunBeside(bundled string) bool {
	type language struct{ Name string }
	var manifest struct{ Languages []language }
	_, err := toml.DecodeFS(sandhost.PluginSources(), path.Join(bundled, manifestFile), &manifest)
	isNamed := func(l language) bool { return l.Name != "" }
	return err == nil && (len(manifest.Languages) == 0 || slices.ContainsFunc(manifest.Languages, isNamed))
}

// rename gives a copy its own routes, settings, tools, languages and sites, and returns a line for each change.
func rename(source files, old, name string) (changes []string, _ error) {
	var manifest struct {
		Routes []struct{ Path, Site string }
	}
	if err := toml.Unmarshal(source[manifestFile], &manifest); err != nil {
		return nil, err
	}
	// Routes also stand in tests and in messages to clients, as do the keys of settings.
	moves := map[string]string{"plugins." + old + ".config": "plugins." + name + ".config", `CheckTimeout("` + old + `"`: `CheckTimeout("` + name + `"`}
	for _, route := range manifest.Routes {
		if from, to := moveRoute(route.Path, old, name); route.Site == "" && moves[from] == "" {
			moves[from] = to
			changes = append(changes, fmt.Sprintf("the routes under %s are under %s", from, to))
		}
	}
	var quoted []string
	for _, from := range slices.Sorted(maps.Keys(moves)) {
		quoted = append(quoted, regexp.QuoteMeta(from))
	}
	mention := regexp.MustCompile(`(\W)(` + strings.Join(quoted, "|") + `)(\W)`)
	for file, text := range source {
		moved := mention.ReplaceAllFunc(text, func(match []byte) []byte {
			parts := mention.FindSubmatch(match)
			return slices.Concat(parts[1], []byte(moves[string(parts[2])]), parts[3])
		})
		if path.Ext(file) == ".go" && !bytes.Equal(moved, text) {
			var err error
			if moved, err = format.Source(moved); err != nil {
				return nil, fmt.Errorf("renaming in %s: %w", file, err)
			}
		}
		source[file] = moved
	}
	text, more := renameClaims(string(source[manifestFile]), name)
	source[manifestFile] = []byte(text)
	return append(changes, more...), nil
}

// moveRoute returns the start of a route's path, and what takes its place.
func moveRoute(route, old, name string) (from, to string) {
	segments := strings.Split(route, "/")[1:]
	from = "/" + path.Join(segments[:min(2, len(segments))]...)
	switch segments[0] {
	case "v1":
		return from, "/v1/" + name
	case old:
		return "/" + old, "/" + name
	}
	return from, "/" + name + from
}

var (
	tableHeader = regexp.MustCompile(`(?m)^\[`)
	nameKey     = regexp.MustCompile(`(?m)^name = "(.*)"`)
	aliasesKey  = regexp.MustCompile(`(?m)^aliases = .*\n`)
	// siteChoice matches up to the value by which a request chooses a site.
	siteChoice = regexp.MustCompile(`(?m)^((?:host|query) = "|headers = \{ [\w-]+ = ")`)
)

// renameClaims renames the plugin, and its tools, languages and sites. It edits the text, to keep the comments.
func renameClaims(manifest, name string) (_ string, changes []string) {
	tables := tableHeader.Split(manifest, -1) // each but the first lacks its first "["
	isLanguage := func(table string) bool { return strings.HasPrefix(table, "[languages]]") }
	hasNamedLanguage := slices.ContainsFunc(tables, func(table string) bool { return isLanguage(table) && nameKey.MatchString(table) })
	kept := []string{nameKey.ReplaceAllLiteralString(tables[0], fmt.Sprintf("name = %q", name))}
	language := name
	for i, table := range tables[1:] {
		var was string
		if match := nameKey.FindStringSubmatch(table); match != nil {
			was = match[1]
		}
		call := func(kind, now string) {
			table = strings.Replace(table, fmt.Sprintf("name = %q", was), fmt.Sprintf("name = %q", now), 1)
			changes = append(changes, fmt.Sprintf("the %s %s is called %s", kind, was, now))
		}
		switch {
		case strings.HasPrefix(table, "[tools]]"):
			call("tool", toolName(name, strings.TrimPrefix(was, "sandbox_")))
		case isLanguage(table) && was != "":
			table = aliasesKey.ReplaceAllString(table, "")
			call("language", cmp.Or(language, fmt.Sprintf("%.60s-%d", name, i)))
			language = ""
		case isLanguage(table) && hasNamedLanguage:
			changes = append(changes, "the languages of other runtimes stay with the bundled plugin")
			continue
		case isLanguage(table):
			changes = append(changes, "it still takes over the bundled plugin's languages, which are named by their runtimes")
		case strings.HasPrefix(table, "port_errors]"):
			changes = append(changes, "it has no [port_errors], which only one plugin may have")
			continue
		case strings.HasPrefix(table, "sites."):
			prefix := strings.ReplaceAll(name, "_", "-") + "-"
			table = siteChoice.ReplaceAllString(table, "${1}"+prefix)
			site, _, _ := strings.Cut(table, "]")
			changes = append(changes, fmt.Sprintf("the host, header or query that chooses [%s] begins with %s", site, prefix))
		}
		kept = append(kept, table)
	}
	return strings.Join(kept, "["), changes
}
