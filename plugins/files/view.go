package main

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// A view is for a model to read, so it is kept to what one can take in.
	maxViewChars   = 100_000
	maxViewEntries = 1_000

	documentAdvice = "the editor does not read PDF or office files; convert the file with a command, or download it"
)

var documentTypes = []string{".pdf", ".doc", ".docx", ".xls", ".xlsx", ".xlsm", ".ppt", ".pptx", ".odt", ".ods", ".odp"}

type metadata struct {
	Size         int64  `json:"size"`
	ModifiedTime string `json:"modified_time"`
}

func view(t *pdk.Task, in editorInput) (editorResult, error) {
	info, err := t.Stat(in.Path)
	if err != nil {
		return editorResult{}, err
	}
	out := editorResult{Path: in.Path, PrevExist: true}
	if in.EnableMetadata {
		out.Metadata = &metadata{Size: info.Size, ModifiedTime: isoTime(info.ModifiedAt)}
	}
	switch {
	case info.Type == abi.TypeDir && len(in.ViewRange) > 0:
		err = fail("invalid_argument", "view_range is for a file, and %s is a directory", in.Path)
	case info.Type == abi.TypeDir:
		out.Output, err = viewFolder(t, in.Path)
	case slices.Contains(documentTypes, strings.ToLower(path.Ext(in.Path))):
		err = fail("unsupported", "viewing %s is unsupported: %s", in.Path, documentAdvice)
	default:
		out.Output, err = viewFile(t, in.Path, in.ViewRange)
	}
	return out, err
}

func viewFile(t *pdk.Task, name string, span []float64) (pdk.Text, error) {
	const beyondAnyFile = 1 << 53
	args := abi.LinesArgs{Path: name, Numbered: true}
	if len(span) > 0 {
		if len(span) != 2 || span[0] < 1 || span[1] != -1 && span[1] < span[0] {
			return pdk.Text{}, fail("invalid_argument", "view_range must be [first, last], counting from 1, with -1 for the end")
		}
		if args.From = int64(min(span[0], beyondAnyFile)) - 1; span[1] != -1 {
			args.To = new(int64(min(span[1], beyondAnyFile)))
		}
	}
	lines, err := pdk.Do(t, abi.FSLines, args)
	switch {
	case err != nil:
		return pdk.Text{}, err
	case lines.Binary:
		return pdk.Text{}, fail("unsupported", "viewing %s is unsupported, as it is binary; download it", name)
	case args.From > 0 && lines.Seen <= args.From:
		return pdk.Text{}, fail("invalid_argument", "view_range starts at line %d, and %s has %d", args.From+1, name, lines.Seen)
	}
	return numbered(t, "Here's the result of running `cat -n` on "+name+":\n", lines), nil
}

func numbered(t *pdk.Task, heading string, lines abi.Lines) pdk.Text {
	if lines.Malformed && t.Hint == "" {
		t.Hint = malformedHint
	}
	return pdk.Text{Parts: append([]abi.Part{{Text: heading}}, textOf(lines.Log).Parts...), MaxChars: maxViewChars}
}

func viewFolder(t *pdk.Task, name string) (pdk.Text, error) {
	found, err := walk(t, abi.WalkArgs{Path: name, Filter: abi.Filter{Depth: 2, SkipHidden: true}, Limit: maxViewEntries})
	var text strings.Builder
	fmt.Fprintf(&text, "Here's the files and directories up to 2 levels deep in %s, excluding hidden items:\n", name)
	for _, info := range found.Entries {
		if text.WriteString(below(found.Root, info.Path)); info.Type == abi.TypeDir {
			text.WriteByte('/')
		}
		text.WriteByte('\n')
	}
	return pdk.Literal(text.String() + t.Hint), err
}
