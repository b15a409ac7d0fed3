package main

import (
	"encoding/base64"
	"math"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type readInput struct {
	File      string `json:"file"`
	StartLine int64  `json:"start_line"`
	EndLine   *int64 `json:"end_line"`
	Sudo      bool   `json:"sudo"`
}

func (in readInput) about() (string, string) { return "read", in.File }

type readResult struct {
	Content pdk.Text `json:"content"`
	// LineCount counts the lines of Content.
	LineCount int64  `json:"line_count"`
	File      string `json:"file"`
}

const malformedHint = "Bytes that are not UTF-8 are shown as U+FFFD; GET /v1/file/download gives them exactly."

func textOf(log abi.Log) pdk.Text { return pdk.LogText(log.Handle, 0, log.End, abi.AsText) }

func read(t *pdk.Task, in readInput) (readResult, error) {
	if err := elevate(t, in.Sudo); err != nil {
		return readResult{}, err
	}
	lines, err := pdk.Do(t, abi.FSLines, abi.LinesArgs{Path: in.File, From: in.StartLine, To: in.EndLine})
	if lines.Malformed {
		t.Hint = malformedHint
	}
	first := in.StartLine
	if first < 0 && err == nil { // it counts from the end, which a read up to end_line has not seen
		all := lines
		if in.EndLine != nil {
			all, err = pdk.Do(t, abi.FSLines, abi.LinesArgs{Path: in.File, From: math.MaxInt64})
		}
		first = max(0, all.Seen+first)
	}
	return readResult{Content: textOf(lines.Log), LineCount: max(0, lines.Seen-first), File: in.File}, err
}

type writeInput struct {
	File            string `json:"file"`
	Content         string `json:"content"`
	Encoding        string `json:"encoding"`
	Append          bool   `json:"append"`
	LeadingNewline  bool   `json:"leading_newline"`
	TrailingNewline bool   `json:"trailing_newline"`
	Sudo            bool   `json:"sudo"`
}

func (in writeInput) about() (string, string) { return "write", in.File }

type writeResult struct {
	File         string `json:"file"`
	BytesWritten int    `json:"bytes_written"`
}

func (in writeInput) bytes() ([]byte, error) {
	switch in.Encoding {
	case "base64":
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(in.Content, "=\r\n"))
		if err != nil {
			return nil, fail("decode_error", "content is not base64: %v", err)
		}
		return data, nil
	case "raw":
		data := make([]byte, 0, len(in.Content))
		for _, r := range in.Content {
			if r > 0xff {
				return nil, fail("decode_error", "raw content has a character for each byte, so none above U+00FF, such as %U", r)
			}
			data = append(data, byte(r))
		}
		return data, nil
	}
	data := make([]byte, 0, len(in.Content)+2)
	if in.LeadingNewline {
		data = append(data, '\n')
	}
	if data = append(data, in.Content...); in.TrailingNewline {
		data = append(data, '\n')
	}
	return data, nil
}

func write(t *pdk.Task, in writeInput) (writeResult, error) {
	if err := elevate(t, in.Sudo); err != nil {
		return writeResult{}, err
	}
	data, err := in.bytes()
	if err == nil {
		err = writeFile(t, abi.FileWriteArgs{Path: in.File, Append: in.Append}, data)
	}
	return writeResult{File: in.File, BytesWritten: len(data)}, err
}

func writeFile(t *pdk.Task, args abi.FileWriteArgs, data []byte) error {
	if strings.HasSuffix(args.Path, "/") {
		return fail("invalid_target", "%s names a directory; add the file's name", args.Path)
	}
	_, _, err := pdk.Exchange(t, abi.FSWrite, args, data)
	return err
}

type replaceInput struct {
	File   string `json:"file"`
	OldStr string `json:"old_str"`
	NewStr string `json:"new_str"`
	Sudo   bool   `json:"sudo"`
}

func (in replaceInput) about() (string, string) { return "replace", in.File }

type replaceResult struct {
	File          string `json:"file"`
	ReplacedCount int    `json:"replaced_count"`
}

func replace(t *pdk.Task, in replaceInput) (replaceResult, error) {
	if err := elevate(t, in.Sudo); err != nil {
		return replaceResult{}, err
	}
	edited, _, err := pdk.Exchange(t, abi.FSEdit, abi.EditArgs{Path: in.File, Kind: abi.EditAll, Old: in.OldStr}, []byte(in.NewStr))
	if err == nil && edited.Count == 0 {
		t.Hint = "The file does not contain that text, and is unchanged."
	}
	return replaceResult{File: in.File, ReplacedCount: edited.Count}, err
}
