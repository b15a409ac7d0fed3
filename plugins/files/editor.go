package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// snippetLines is how many lines are shown on each side of an edit.
const snippetLines = 4

type editorInput struct {
	Command        string    `json:"command"`
	Path           string    `json:"path"`
	FileText       *string   `json:"file_text"`
	OldStr         *string   `json:"old_str"`
	NewStr         *string   `json:"new_str"`
	InsertLine     *int64    `json:"insert_line"`
	ViewRange      []float64 `json:"view_range"`
	ReplaceMode    string    `json:"replace_mode"`
	PageRange      []float64 `json:"page_range"`
	SheetName      string    `json:"sheet_name"`
	RowRange       []float64 `json:"row_range"`
	SlideRange     []float64 `json:"slide_range"`
	EnableMetadata bool      `json:"enable_metadata"`
}

func (in editorInput) about() (string, string) { return in.Command, in.Path }

type editorResult struct {
	Output     pdk.Text  `json:"output"`
	Error      *string   `json:"error"`
	Path       string    `json:"path"`
	PrevExist  bool      `json:"prev_exist"`
	OldContent *pdk.Text `json:"old_content"`
	NewContent *pdk.Text `json:"new_content"`
	Metadata   *metadata `json:"metadata"`
}

func missing(field, command string) error {
	return fail("invalid_argument", "%s needs %s", command, field)
}

func edit(t *pdk.Task, in editorInput) (editorResult, error) {
	if len(in.PageRange)+len(in.SheetName)+len(in.RowRange)+len(in.SlideRange) > 0 {
		return editorResult{}, fail("unsupported", "page_range, sheet_name, row_range and slide_range are unsupported: %s", documentAdvice)
	}
	switch in.Command {
	case "view":
		return view(t, in)
	case "create":
		return create(t, in)
	case "str_replace":
		return strReplace(t, in)
	case "insert":
		if in.InsertLine == nil || in.NewStr == nil {
			return editorResult{}, missing("insert_line and new_str", in.Command)
		}
		out, _, err := revise(t, abi.EditArgs{Path: in.Path, Kind: abi.EditInsert, Line: *in.InsertLine}, *in.NewStr)
		return out, err
	}
	return undo(t, in.Path)
}

func create(t *pdk.Task, in editorInput) (editorResult, error) {
	if in.FileText == nil {
		return editorResult{}, missing("file_text", in.Command)
	}
	err := writeFile(t, abi.FileWriteArgs{Path: in.Path, Exclusive: true}, []byte(*in.FileText))
	if f := explain(err); f != nil && f.Type == "already_exists" {
		t.Hint = "create never overwrites; edit the file, or write it."
	}
	return editorResult{Output: pdk.Literal("File created successfully at: " + in.Path), Path: in.Path, NewContent: new(pdk.Literal(*in.FileText))}, err
}

func strReplace(t *pdk.Task, in editorInput) (editorResult, error) {
	if in.OldStr == nil {
		return editorResult{}, missing("old_str", in.Command)
	}
	args, text := abi.EditArgs{Path: in.Path, Kind: abi.EditOnly, Old: *in.OldStr}, ""
	if in.ReplaceMode != "" {
		args.Kind = abi.EditKind(strings.ToLower(in.ReplaceMode))
	}
	if in.NewStr != nil {
		text = *in.NewStr
	}
	out, edited, err := revise(t, args, text)
	switch {
	case err != nil || edited.Count > 0:
		return out, err
	case len(edited.Lines) == 0:
		return out, fail("no_match", "No replacement was performed: old_str does not appear verbatim in %s.", in.Path)
	}
	lines := make([]string, len(edited.Lines))
	for i, line := range edited.Lines {
		lines[i] = strconv.FormatInt(line+1, 10)
	}
	return out, fail("ambiguous_match", "No replacement was performed: old_str appears more than once in %s, as in lines %s. Make it unique, or set replace_mode.",
		in.Path, strings.Join(lines, ", "))
}

// revise makes an edit that can be undone, and shows the lines around it.
func revise(t *pdk.Task, args abi.EditArgs, text string) (editorResult, abi.Edited, error) {
	file, err := lockFile(t, args.Path)
	if err != nil {
		return editorResult{}, abi.Edited{}, err
	}
	args.Keep = true
	edited, _, err := pdk.Exchange(t, abi.FSEdit, args, []byte(text))
	if err != nil || edited.Count == 0 {
		return editorResult{}, edited, err
	}
	// The edit is made, so nothing that follows may read as its failure.
	if err := remember(t, file, edited); err != nil {
		t.Hint = "This edit cannot be undone: " + err.Error()
	}
	out, heading := changed(args.Path, edited), "The file "+args.Path+" has been edited."
	if edited.Count > 1 {
		heading = fmt.Sprintf("The file %s has been edited in %d places.", args.Path, edited.Count)
	}
	out.Output = pdk.Literal(heading)
	from, to := max(0, edited.Lines[0]-snippetLines), edited.Lines[0]+int64(strings.Count(text, "\n"))+1+snippetLines
	if lines, err := pdk.Do(t, abi.FSLines, abi.LinesArgs{Path: args.Path, From: from, To: &to, Numbered: true}); err == nil {
		out.Output = numbered(t, heading+" Here's the result of running `cat -n` on a snippet of it:\n", lines)
	}
	return out, edited, nil
}

func changed(name string, edited abi.Edited) editorResult {
	return editorResult{Path: name, PrevExist: true, OldContent: new(textOf(*edited.Before)), NewContent: new(textOf(*edited.After))}
}
