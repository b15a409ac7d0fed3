package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"mime"
	"path"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// maxText bounds a page, table or text that the plugin converts itself.
	maxText         = 4 << 20
	markitdownTime  = 2 * time.Minute
	markitdownSetup = `run "pip install 'markitdown[all]'" in the sandbox, or "sandhost setup --with 'markitdown[all]'" on the server`
)

// pageStart matches a page that has come with no type and no extension.
var pageStart = regexp.MustCompile(`(?i)\A\W*<(!doctype html|html|head|body)\b`)

type convertInput struct {
	URI string `json:"uri"`
}

// convert answers with a string. It converts pages, CSV and text itself, and gives any other kind of file to markitdown.
func convert(t *pdk.Task, in convertInput) (any, error) {
	src, err := locate(t, in.URI)
	if err != nil {
		return nil, err
	}
	if info, err := t.Stat(src.file); err == nil && info.Type == abi.TypeDir {
		return nil, pdk.Invalid("uri", "%s is a folder, not a file", src.file)
	}
	file, data, err := pdk.Exchange(t, abi.FSRead, abi.FileReadArgs{Path: src.file, Length: maxText}, nil)
	if err != nil {
		return nil, err
	}
	src.file = file.Path
	mediaType, parameters, _ := mime.ParseMediaType(src.contentType) // one that is malformed counts as none
	extension := strings.ToLower(path.Ext(src.name))
	kind := kindOf(mediaType, extension, data)
	text, isText := decodeText(data, parameters["charset"])
	switch {
	case kind == kindDocument || kind == kindText && !isText && bytes.IndexByte(data, 0) >= 0:
		return markitdown(t, src, mediaType, extension)
	case file.Size > maxText:
		return nil, pdk.Fail(413, "the text has %d bytes, and at most %d MiB are converted", file.Size, maxText>>20)
	case kind == kindPage && !isText: // it may name its encoding itself
		encoding, _, _ := charset.DetermineEncoding(data, src.contentType)
		text, _ = encoding.NewDecoder().String(string(data)) // it replaces what it cannot decode
	case !isText:
		return nil, pdk.Invalid("uri", "names text that is not UTF-8, or a kind of file that is not known by its extension")
	}
	switch kind {
	case kindPage:
		return pageToMarkdown(t, text, src.url)
	case kindTable:
		return tableToMarkdown(text)
	}
	return text, nil
}

type documentKind int

const (
	kindText documentKind = iota
	kindPage
	kindTable
	// kindDocument is one that markitdown reads.
	kindDocument
)

func kindOf(mediaType, extension string, data []byte) documentKind {
	untyped := mediaType == "" || mediaType == "application/octet-stream"
	switch {
	case bytes.HasPrefix(data, []byte("%PDF-")), bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return kindDocument
	case mediaType == "text/html", mediaType == "application/xhtml+xml", untyped && (extension == ".html" || extension == ".htm" || extension == ".xhtml"):
		return kindPage
	case mediaType == "text/csv", extension == ".csv":
		return kindTable
	case untyped && extension == "" && pageStart.Match(data[:min(len(data), 512)]):
		return kindPage
	}
	return kindText
}

// decodeText returns data as UTF-8, by its byte order mark or else by label, which may be "".
func decodeText(data []byte, label string) (text string, isText bool) {
	var decoder transform.Transformer = transform.Nop
	if encoding, _ := charset.Lookup(label); encoding != nil {
		decoder = encoding.NewDecoder()
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(decoder), data)
	return string(decoded), err == nil && utf8.Valid(decoded) && bytes.IndexByte(decoded, 0) < 0
}

func tableToMarkdown(text string) (string, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	rows, err := reader.ReadAll()
	if err != nil {
		return "", pdk.Invalid("uri", "names a file that is not CSV: %v", err)
	}
	columns := 0
	for _, row := range rows {
		columns = max(columns, len(row))
	}
	var out strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "|", `\|`, "\n", "<br>")
	for i, row := range rows {
		if i == 0 { // cells beyond the header's would not be shown
			row = append(row, make([]string, columns-len(row))...)
		}
		for _, cell := range row {
			out.WriteString("| " + escape.Replace(cell) + " ")
		}
		out.WriteString("|\n")
		if i == 0 {
			out.WriteString(strings.Repeat("| --- ", columns) + "|\n")
		}
	}
	return strings.TrimSuffix(out.String(), "\n"), nil
}

// markitdown runs the converter that AIO uses, with the sandbox's Python.
func markitdown(t *pdk.Task, src source, mediaType, extension string) (pdk.Text, error) {
	scratch, err := t.Scratch("") // in the workspace, a file could stand in for the module
	if err != nil {
		return pdk.Text{}, err
	}
	args := []string{"-m", "markitdown", src.file}
	if extension != "" {
		args = append(args, "--extension="+extension)
	}
	if mediaType != "" {
		args = append(args, "--mime-type="+mediaType)
	}
	p, err := t.Spawn(abi.SpawnArgs{
		Family: abi.FamilyPython, Args: args, Dir: scratch.Path, Env: map[string]string{"PYTHONIOENCODING": "utf-8"},
		Timeout: pdk.Millis(markitdownTime), Label: "markitdown " + cmp.Or(src.url, src.file),
	}, nil)
	if err == nil {
		err = p.Wait(0)
	}
	switch {
	case abi.CodeOf(err) == abi.CodeUnavailable:
		return pdk.Text{}, pdk.Fail(503, "this kind of file needs Python with markitdown: %v", err)
	case err != nil:
		return pdk.Text{}, err
	case p.TimedOut:
		return pdk.Text{}, pdk.Fail(408, "markitdown did not end within %v", markitdownTime)
	case p.ExitCode == 0:
		return p.StdoutText(), nil
	}
	said := stderrTail(t, p)
	if strings.Contains(said, "No module named markitdown") {
		return pdk.Text{}, pdk.Fail(503, "HTML, CSV and text need nothing, but this kind of file needs markitdown; %s", markitdownSetup)
	}
	return pdk.Text{}, pdk.Invalid("uri", "markitdown cannot convert it: %s", said)
}
