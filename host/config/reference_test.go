package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

// These tests hold sandbox.toml and the docs to the code, in both directions.

func readAll(t *testing.T, patterns ...string) (text string) {
	t.Helper()
	for _, pattern := range patterns {
		names, _ := filepath.Glob(filepath.Join("../..", pattern))
		if len(names) == 0 {
			t.Fatalf("there is no %s", pattern)
		}
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(name, "_test.go") {
				text += string(data)
			}
		}
	}
	return text
}

func uncommentedReference(t *testing.T) string {
	t.Helper()
	return regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(readAll(t, DefaultFile), "$1")
}

// The other direction is the loader's, which refuses a key that it does not know.
func TestReferenceShowsEveryKey(t *testing.T) {
	var file map[string]any
	if _, err := toml.Decode(uncommentedReference(t), &file); err != nil {
		t.Fatal(err)
	}
	// A kind of table that has several places, such as limits, must be whole in one of them.
	shown := map[string]bool{}
	var walk func(kind reflect.Type, value any)
	walk = func(kind reflect.Type, value any) {
		table, _ := value.(map[string]any)
		switch kind.Kind() {
		case reflect.Pointer:
			walk(kind.Elem(), value)
		case reflect.Map:
			for _, entry := range table {
				walk(kind.Elem(), entry)
			}
			walk(kind.Elem(), nil)
		case reflect.Slice:
			tables, _ := value.([]map[string]any)
			for _, entry := range append(tables, nil) {
				walk(kind.Elem(), entry)
			}
		case reflect.Struct:
			for field := range kind.Fields() {
				if key := field.Tag.Get("toml"); key != "" && key != "-" {
					name := key + " of " + kind.Name()
					shown[name] = shown[name] || table[key] != nil
					walk(field.Type, table[key])
				}
			}
		}
	}
	walk(reflect.TypeFor[Config](), file)
	for name, ok := range shown {
		if !ok {
			t.Errorf("%s does not show the key %s", DefaultFile, name)
		}
	}
}

// differences lists where shown is not actual. With examples set, a key without a default may show anything.
func differences(key string, shown, actual reflect.Value, examples bool) (found []string) {
	switch kind := actual.Kind(); {
	case kind == reflect.Struct:
		for field := range actual.Type().Fields() {
			if field.IsExported() && field.Tag.Get("toml") != "-" {
				name := key + "." + cmp.Or(field.Tag.Get("toml"), field.Name)
				found = append(found, differences(name, shown.FieldByIndex(field.Index), actual.FieldByIndex(field.Index), examples)...)
			}
		}
	case examples && actual.IsZero(), (kind == reflect.Map || kind == reflect.Slice) && shown.Len()+actual.Len() == 0:
	case !reflect.DeepEqual(shown.Interface(), actual.Interface()):
		found = []string{key}
	}
	return found
}

func TestReferenceShowsTheTrueDefaults(t *testing.T) {
	shown, err := load(t, uncommentedReference(t), Flags{})
	if err != nil {
		t.Fatal(err)
	}
	// As "sandhost init" leaves it, it changes nothing.
	actual, err := load(t, readAll(t, DefaultFile), Flags{})
	if err != nil {
		t.Fatal(err)
	}
	bare, _ := load(t, "", Flags{})
	service := shown.Services["docs"]
	least, err := load(t, "[services.docs]\ncommand = ['serve']\nport = 8000", Flags{})
	if err != nil {
		t.Fatal(err)
	}
	service.Command = least.Services["docs"].Command
	shown.Sandbox.Network.Secrets = nil // an example
	delete(shown.Services, "docs")      // likewise
	template := func(c *Config) Template { t, _ := c.Template(DefaultTemplate); return t }
	server := shown.MCP["memory"]
	for name, pair := range map[string][2]any{
		"untouched":       {*actual, *bare},
		"server":          {shown.Server, bare.Server},
		"auth":            {shown.Auth, bare.Auth},
		"limits":          {shown.Limits, bare.Limits},
		"sandbox":         {shown.DefaultSandbox(), bare.DefaultSandbox()},
		"templates":       {template(shown), template(bare)},
		"plugins' limits": {shown.Plugins["hello"].Limits, PluginLimits{Instances: 4}.WithDefaults()},
		"mcp":             {server, MCPServer{Command: server.Command}.WithDefaults()},
		"services":        {service, least.Services["docs"]},
		"ports":           {shown.Ports, bare.Ports},
		"cluster":         {shown.Cluster, bare.Cluster},
		"":                {*shown, *bare},
	} {
		for _, key := range differences(name, reflect.ValueOf(pair[0]), reflect.ValueOf(pair[1]), name == "") {
			t.Errorf("%s does not show the default of %s", DefaultFile, strings.TrimPrefix(key, "."))
		}
	}

	// What it shows of a bundled plugin's settings is in that plugin's manifest.
	for name, plugin := range shown.Plugins {
		for key, value := range plugin.Config {
			var manifest struct {
				Config map[string]struct{ Default any }
			}
			if _, err := toml.Decode(readAll(t, "plugins/"+name+"/plugin.toml"), &manifest); err != nil || !reflect.DeepEqual(manifest.Config[key].Default, value) {
				t.Errorf("plugins.%s.config.%s is shown as %v, and is %v (%v)", name, key, value, manifest.Config[key].Default, err)
			}
		}
	}
}

func matches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestReferenceListsTheBundledPlugins(t *testing.T) {
	sentence := matches(`The bundled plugins are ([^.]*)\.`, readAll(t, DefaultFile))
	listed := matches(`(\w+)`, strings.ReplaceAll(strings.Join(sentence, ""), " and ", " "))
	manifests, _ := filepath.Glob("../../plugins/*/plugin.toml")
	if bundled := matches(`plugins/(\w+)/`, strings.Join(manifests, " ")); len(bundled) == 0 || !slices.Equal(listed, bundled) {
		t.Errorf("%s lists %v, and the plugins are %v", DefaultFile, listed, bundled)
	}
}

// A page has a plugin's setting in a table of them, or by its whole key, with the default after it.
func TestDocsHaveEverySettingOfTheBundledPlugins(t *testing.T) {
	manifests, _ := filepath.Glob("../../plugins/*/plugin.toml")
	checked := 0
	for _, name := range matches(`plugins/(\w+)/`, strings.Join(manifests, " ")) {
		var manifest struct {
			Config map[string]struct{ Default any }
		}
		if _, err := toml.Decode(readAll(t, "plugins/"+name+"/plugin.toml"), &manifest); err != nil {
			t.Fatal(err)
		}
		docs, table := readAll(t, "docs/*.md"), "plugins."+name+".config"
		_, section, _ := strings.Cut(docs, "`["+table+"]`")
		section, _, _ = strings.Cut(section, "\n#")
		for key, setting := range manifest.Config {
			shown := append(matches("\\| `"+key+"` \\| ([^|]*)", section), matches("`"+table+"."+key+"` \\(([^)]*)", docs)...)
			if got := strings.NewReplacer("`", "", `"`, "", " ", "").Replace(strings.Join(shown, ",")); got != fmt.Sprint(setting.Default) {
				t.Errorf("the docs give %s.%s the default %q, and it is %v", table, key, got, setting.Default)
			}
			checked++
		}
	}
	if checked == 0 {
		t.Error("found no setting")
	}
}

func TestDocsHaveEveryVariable(t *testing.T) {
	source := readAll(t, "host/config/*.go", "cmd/sandhost/*.go")
	read := matches(`(?:Getenv\(|standard\(|\{|[vV]ariable: )"([A-Z]+_[A-Z_]+|WORKSPACE)"`, source)
	documented := matches("`([A-Z][A-Z_]+)`", readAll(t, "docs/*.md"))
	for _, name := range read {
		if !slices.Contains(documented, name) {
			t.Errorf("the variable %s is read, and is not in the docs", name)
		}
	}
	table := strings.Join(matches("(?m)^\\| (`[A-Z][^|]*)\\|", readAll(t, "docs/configuration.md")), " ")
	named := matches(`\b([A-Z]{3,}_[A-Z_]+|WORKSPACE)\b`, table)
	for _, name := range append(named, matches(`\b(SAND(?:HOST|BOX)_[A-Z_]+)\b`, readAll(t, DefaultFile, "Dockerfile", "compose.yaml", "deploy/systemd/*"))...) {
		if !strings.Contains(source+readAll(t, DefaultFile), name) || strings.HasPrefix(name, "SANDHOST_") && !slices.Contains(read, name) {
			t.Errorf("the variable %s is documented or set, and nothing reads it", name)
		}
	}
	if len(read) < 10 || len(named) < 10 {
		t.Errorf("found only %v in the code and %v in the docs", read, named)
	}
}
