package tomlfile

import (
	"strings"
	"testing"
)

func setEntry(text, path, pin string) (string, error) {
	text, err := SetString(text, []string{"plugins", "a"}, "path", path, "path")
	if err != nil {
		return "", err
	}
	return SetString(text, []string{"plugins", "a"}, "sha256", pin, "path")
}

func TestSetStringChangesOnlyItsKey(t *testing.T) {
	const table = "[plugins.a]\npath = \"$1\"\nsha256 = \"f\"\n"
	for before, want := range map[string]string{
		"":                                table,
		"x = 1 # no newline":              "x = 1 # no newline\n\n" + table,
		"#[plugins.a]\n#path = \"old\"\n": "#[plugins.a]\n#path = \"old\"\n\n" + table,
		"x = '''\n[plugins.a]\npath = 'o'\n'''\n":                   "x = '''\n[plugins.a]\npath = 'o'\n'''\n\n" + table,
		"[plugins.a.config]\npath = 'c'\n":                          "[plugins.a.config]\npath = 'c'\n\n" + table,
		"[plugins.ba]\npath = 'b'\n":                                "[plugins.ba]\npath = 'b'\n\n" + table,
		"\ufeff[plugins.a] # mine\r\n":                              "\ufeff[plugins.a] # mine\r\npath = \"$1\"\r\nsha256 = \"f\"\r\n",
		"[ plugins.\"a\" ]\n  path   = 'o' # why\n  trace = true\n": "[ plugins.\"a\" ]\n  path   = \"$1\" # why\n  sha256 = \"f\"\n  trace = true\n",
		"[plugins.a]\nsha256 = \"\" # pin\npath = \"o#\\\"\"":       "[plugins.a]\nsha256 = \"f\" # pin\npath = \"$1\"",
		"plugins.a.path = 'o'\n[server]\n":                          "plugins.a.path = \"$1\"\nplugins.a.sha256 = \"f\"\n[server]\n",
		"[plugins]\na.trace = true\n":                               "[plugins]\na.path = \"$1\"\na.sha256 = \"f\"\na.trace = true\n",
		"[plugins]\na = { path = 'o' } # c":                         "[plugins]\na = { path = \"$1\", sha256 = \"f\" } # c",
		"[plugins]\na = { trace = true }":                           "[plugins]\na = { path = \"$1\", sha256 = \"f\", trace = true }",
		"[plugins]\na = {}":                                         "[plugins]\na = { path = \"$1\", sha256 = \"f\" }",
		"plugins.b.trace = true\n":                                  "plugins.b.trace = true\n\n" + table,
	} {
		got, err := setEntry(before, "$1", "f")
		if got != want || err != nil {
			t.Errorf("%q became %q (%v), want %q", before, got, err, want)
		}
		if removed, err := setEntry(got, "", ""); err != nil || strings.Contains(removed, "$1") || strings.Count(removed, "# ") != strings.Count(before, "# ") {
			t.Errorf("without its keys, %q became %q (%v)", got, removed, err)
		}
	}
}

func TestSetStringRefusesWhatItCannotEdit(t *testing.T) {
	for text, want := range map[string]string{
		"[plugins.a]\npath = '''\no'''": "cannot be edited", "\xff\xfex\x00": "UTF-8",
		"[plugins.a]\nSHA256 = 'old'": `write it as "sha256"`, "[Plugins.a]\ntrace = true": `write it as "plugins"`,
	} {
		if _, err := setEntry(text, "p", "f"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
