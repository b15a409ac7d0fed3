package conformance

// The fake host has its own TOML reader, schema validator, file operations and
// plain text, as it may import only the standard library. These tests hold each
// to the server's.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/workspace"
)

var (
	seenSettings json.RawMessage
	// steps is what the handler "steps" does in the current test.
	steps func(*pdk.Task)
)

func init() {
	pdk.Settings(&seenSettings)
	pdk.Route("echo", func(_ *pdk.Task, input json.RawMessage) (json.RawMessage, error) { return input, nil })
	pdk.Route("steps", func(t *pdk.Task, _ struct{}) (any, error) { steps(t); return nil, nil })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func agree(t *testing.T, what, fake, server any) {
	t.Helper()
	if a, b := fmt.Sprintf("%+v", fake), fmt.Sprintf("%+v", server); a != b {
		t.Errorf("%+v\n  fake: %q\nserver: %q", what, a, b)
	}
}

func decoded(text []byte) (value map[string]any) {
	_ = json.Unmarshal(text, &value) // a nil map differs from the other side's
	return value
}

const rareKeywords = `
name = "rare"
abi = 1
[[routes]]
method = "POST"
path = "/v1/rare/{id}"
handler = "h"
input.additionalProperties = false
[routes.input.properties]
id = { type = "integer" }
one = { oneOf = [{ type = "integer" }, { type = "number", exclusiveMaximum = 7 }] }
all = { allOf = [{ minLength = 2 }, { pattern = "^t" }] }
any = { anyOf = [{ const = 7 }, { type = ["array", "boolean"], minItems = 1 }] }
not = { not = { type = "string" } }
list = { items = { enum = ["text", 1] }, maxItems = 1 }
"odd key" = { minProperties = 1, properties.a.type = "string", required = ["a"], additionalProperties = false }
`

func TestTheFakeAdmitsWhatTheServerDoes(t *testing.T) {
	texts := []string{rareKeywords}
	for _, name := range slices.Concat(must(filepath.Glob("../../plugins/*/plugin.toml")), must(filepath.Glob("../../examples/*/plugin.toml"))) {
		texts = append(texts, string(must(os.ReadFile(name))))
	}
	values := []any{nil, true, "", "text", "7", "a/\x00=", -1, 0, 7, 1.5, 1e9, []any{}, []any{"text", 2}, map[string]any{}, map[string]any{"a": 1, "=": "b"}}
	for _, text := range texts {
		m := must(manifest.Parse("plugin.toml", []byte(text)))
		t.Run(m.Name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			echoing := regexp.MustCompile(`(?m)^handler = .*`).ReplaceAllString(text, `handler = "echo"`)
			if err := os.WriteFile("plugin.toml", []byte(echoing), 0o600); err != nil {
				t.Fatal(err)
			}
			h := pdktest.New(t)
			defaults, _, _ := m.Settings(nil)
			agree(t, "settings", decoded(seenSettings), decoded(defaults))
			for _, route := range m.Routes {
				valid := must(routeInput(route, "text"))
				properties, _ := route.Input["properties"].(map[string]any)
				for _, name := range append(slices.Sorted(maps.Keys(properties)), "unknown") {
					for _, value := range values {
						input := decoded(valid)
						if input[name] = value; !strings.Contains(route.Path, "{"+name+"}") {
							compareAdmission(t, h, m, route, input)
						}
					}
				}
			}
		})
	}
}

// compareAdmission compares the handler's input, or else the fields at fault. Rarer messages are worded differently.
func compareAdmission(t *testing.T, h *pdktest.Host, m *manifest.Manifest, route *manifest.Route, input map[string]any) {
	body, params := must(json.Marshal(input)), map[string]string{}
	for _, parameter := range pathParameter.FindAllStringSubmatch(route.Path, -1) {
		params[parameter[1]] = fmt.Sprint(input[parameter[1]])
	}
	what := route.Method + " " + route.Path
	reply := h.Call(what, body)
	want, err := body, error(nil)
	if route.Base64 != "" {
		want, _, err = route.CutBase64(body)
	}
	if err == nil {
		want, err = route.BuildInput(want, nil, params)
	}
	what += " " + string(body)
	bad, refused := errors.AsType[*manifest.InputError](err)
	if agree(t, what, reply.Status == 422, refused); !refused {
		agree(t, what, decoded(reply.Envelope().Data), decoded(want))
	} else if m.ErrorBody == "" {
		var got struct{ Detail []manifest.FieldError }
		_ = json.Unmarshal(reply.Body, &got) // no detail differs from the server's
		same := func(a, b manifest.FieldError) bool { return slices.Equal(a.Loc, b.Loc) }
		if !slices.EqualFunc(slices.CompactFunc(got.Detail, same), slices.CompactFunc(bad.Fields, same), same) {
			agree(t, what, got.Detail, bad.Fields)
		}
	}
}

var contents = []string{"", "a", "aaa\nab\n", "\ufeffa\r\nb\r\n\r\nA b", "b\n\n\na\r\n\xff\x00"}

// withFiles gives compare the same files in the fake host and in the server's filesystem.
func withFiles(t *testing.T, files map[string]string, compare func(*pdk.Task, *pdktest.Host, workspace.FS)) {
	h, fsys := pdktest.New(t), workspace.NewMemory(workspace.MemoryLimits{})
	for name, content := range files {
		h.WriteFile(name, content)
	}
	if err := workspace.WriteFiles(fsys, files); err != nil {
		t.Fatal(err)
	}
	steps = func(task *pdk.Task) { compare(task, h, fsys) }
	h.Call("steps", nil).OK(nil)
}

func TestTheFakeEditsAsTheServerDoes(t *testing.T) {
	withFiles(t, nil, func(task *pdk.Task, h *pdktest.Host, _ workspace.FS) {
		check := func(content string, args abi.EditArgs, text string, want workspace.Revision, wantErr error) {
			args.Path = "/f"
			h.WriteFile(args.Path, content)
			got, _, err := pdk.Exchange(task, abi.FSEdit, args, []byte(text))
			if agree(t, args, err, wantErr); err == nil {
				agree(t, []any{content, args, text}, []any{h.ReadFile(args.Path), got.Count, got.Lines}, []any{string(want.Content), want.Count, want.Lines})
			}
		}
		kinds := map[abi.EditKind]workspace.Which{abi.EditOnly: workspace.Only, abi.EditFirst: workspace.First, abi.EditLast: workspace.Last, abi.EditAll: workspace.All}
		for _, content := range contents {
			for _, text := range []string{"", "x", "x\ny\r\n"} {
				for kind, which := range kinds {
					for _, old := range []string{"", "a", "aa", "\n", "\n\n", "a\nb", "\r\n", "z"} {
						want, err := workspace.Substitute([]byte(content), []byte(old), []byte(text), which)
						check(content, abi.EditArgs{Kind: kind, Old: old}, text, want, err)
					}
				}
				for line := int64(-1); line < 6; line++ {
					want, err := workspace.Insert([]byte(content), []byte(text), line)
					check(content, abi.EditArgs{Kind: abi.EditInsert, Line: line}, text, want, err)
				}
			}
		}
	})
}

func TestTheFakeReadsLinesAsTheServerDoes(t *testing.T) {
	for _, content := range contents {
		withFiles(t, map[string]string{"/f": content}, func(task *pdk.Task, _ *pdktest.Host, fsys workspace.FS) {
			bounds := []int64{-9, -1, 0, 1, 2, math.MaxInt32}
			for _, from := range bounds {
				for i, to := range slices.Repeat(bounds, 2) {
					lines := workspace.LineRange{From: from, To: to, Numbered: i < len(bounds)}
					want, seen, _ := workspace.ReadLines(t.Context(), fsys, "/f", lines, 1<<20)
					got := must(pdk.Do(task, abi.FSLines, abi.LinesArgs{Path: "/f", From: from, To: &to, Numbered: lines.Numbered}))
					agree(t, []any{content, lines}, []any{string(must(task.ReadLog(got.Log.Handle, 0, got.Log.End))), got.Seen}, []any{string(want), seen})
				}
			}
		})
	}
}

func TestTheFakeSearchesAsTheServerDoes(t *testing.T) {
	files := map[string]string{}
	for i, name := range []string{"a.go", "a-b.GO", "a/b.txt", "a/c/d.go", ".env", "a/.git/x.go", "b/a.go"} {
		files["/r/"+name] = contents[(i+1)%len(contents)]
	}
	filters := []abi.Filter{
		{}, {Depth: 2}, {SkipHidden: true}, {Suffixes: []string{".go"}}, {Exclude: []string{"c", "./b/"}}, {Include: []string{"*.{go,t{x,y}t}"}},
		{Pattern: "**/*.go"}, {Pattern: "a/**"}, {Pattern: "[!a]/?.*"}, {Pattern: "**/.git/*", SkipHidden: true}, {Pattern: "{a"}, {Include: []string{"[a"}},
	}
	withFiles(t, files, func(task *pdk.Task, _ *pdktest.Host, fsys workspace.FS) {
		for _, filter := range filters {
			for _, args := range []abi.WalkArgs{{}, {Sort: "name", Limit: 3}, {Sort: "size", FilesOnly: true, Descending: true}, {Sort: "type"}} {
				args.Path, args.Filter = "/r", filter
				got, err := pdk.Do(task, abi.FSWalk, args)
				want, wantErr := workspace.List(t.Context(), fsys, "/r", workspace.Query{
					Filter: workspace.Filter(filter), FilesOnly: args.FilesOnly, Sort: args.Sort, Descending: args.Descending, Limit: args.Limit,
				})
				fake, server := []any{err, got.Total, got.Cut}, []any{wantErr, want.Total, want.Cut}
				for i := range min(len(got.Entries), len(want.Entries)) {
					fake, server = append(fake, got.Entries[i].Path), append(server, want.Entries[i].Path)
				}
				agree(t, args, append(fake, len(got.Entries)), append(server, len(want.Entries)))
			}
			for _, args := range []abi.GrepArgs{
				{Pattern: "^a", IgnoreCase: true, Before: 1, After: 2}, {Pattern: "a", Offset: 1, Limit: 2}, {Pattern: "^$"}, {Pattern: ".", Literal: true},
				{Pattern: `a\n.`, Multiline: true}, {Pattern: `$`, Multiline: true}, {Pattern: "a", MaxSize: 5}, {Pattern: "("}, {Pattern: "b", Path: "/r/a/b.txt"},
			} {
				args.Path, args.Filter = cmp.Or(args.Path, "/r"), filter
				got, err := pdk.Do(task, abi.FSGrep, args)
				want, wantErr := workspace.Grep(t.Context(), fsys, args.Path, workspace.Search{
					Filter: workspace.Filter(filter), Pattern: args.Pattern, Literal: args.Literal, IgnoreCase: args.IgnoreCase, Multiline: args.Multiline,
					Before: args.Before, After: args.After, MaxSize: args.MaxSize, Offset: args.Offset, Limit: args.Limit,
				})
				agree(t, args, []any{err, got.Matches, got.Searched, got.Matched, got.Skipped, got.Cut}, []any{wantErr, want.Matches, want.Searched, want.Matched, want.Skipped, want.Cut})
			}
		}
	})
}

func TestTheFakesPlainTextIsTheServers(t *testing.T) {
	pieces := []string{"abc", "é", "\r", "\n", "\b", "\t", "\a", "\x1b[1;31m", "\x1b[?25l", "\x1b[K", "\x1b[2K", "\x1b[2D", "\x1b[C", "\x1b[2G", "\x1b]0;title\a", "\x1b]8;;\x1b\\", "\x1b(B"}
	withFiles(t, nil, func(task *pdk.Task, _ *pdktest.Host, _ workspace.FS) {
		log := must(pdk.Do(task, abi.LogCreate, abi.HandleArgs{}))
		for _, first := range pieces {
			for _, second := range pieces {
				output, from := []byte("wxyz"+first+second+"!"), log.End
				log, _, _ = pdk.Exchange(task, abi.LogAppend, abi.HandleArgs{Handle: log.Handle}, output)
				_, got, _ := pdk.Exchange(task, abi.LogRead, abi.ReadArgs{Log: log.Handle, From: from, To: log.End, Plain: true}, nil)
				agree(t, fmt.Sprintf("%q", output), string(got), string(termtext.ToPlain(output)))
			}
		}
	})
}
