package yq

import (
	"bufio"
	"bytes"
	"container/list"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/mikefarah/yq/v4/pkg/yqlib"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

const byteOrderMark = "\ufeff"

// formats returns the names of the formats of the input and the output, given the first file.
func (j *job) formats(file string) (input, output string) {
	isAuto := func(name string) bool { return name == "" || name == "a" || name == "auto" }
	input, output = j.value("p", ""), j.value("o", "")
	if j.Has("j") {
		output = "json"
	}
	guessed := "yaml"
	if isAuto(input) {
		input = yqlib.FormatStringFromFilename(file)
		guessed = input
	}
	if isAuto(output) {
		output = guessed
	}
	formal := func(name string) string {
		format, err := yqlib.FormatFromString(name)
		j.guard.Must(err)
		return format.FormalName
	}
	return formal(input), formal(output)
}

// refuseFormat is for Lua and HCL, whose readers run programs that no limit reaches.
func (j *job) refuseFormat(format string) {
	j.guard.Must(fmt.Errorf("the format %s is not supported here; see --help (%s)", format, gnu.RealPrograms))
}

func (j *job) yamlSettings() yqlib.YamlPreferences {
	s := yqlib.NewDefaultYamlPreferences()
	s.Indent, s.PrintDocSeparators, s.CompactSequenceIndent = j.indent, !j.Has("N"), j.Has("c")
	s.UnwrapScalar, s.LeadingContentPreProcessing = !slices.Contains(j.switchedOff, "r"), !slices.Contains(j.switchedOff, "header-preprocess")
	return s
}

func (j *job) xmlSettings() yqlib.XmlPreferences {
	s := yqlib.NewDefaultXmlPreferences()
	s.Indent, s.AttributePrefix, s.ContentName = j.indent, j.value("xml-attribute-prefix", s.AttributePrefix), j.value("xml-content-name", s.ContentName)
	return s
}

func (j *job) tableSettings(format string) yqlib.CsvPreferences {
	if format == "tsv" {
		return yqlib.NewDefaultTsvPreferences()
	}
	separator := []rune(strings.ReplaceAll(j.value("csv-separator", ","), `\t`, "\t"))
	if len(separator) != 1 {
		j.guard.Must(errors.New("--csv-separator takes one character"))
	}
	return yqlib.CsvPreferences{Separator: separator[0], AutoParse: !slices.Contains(j.switchedOff, "csv-auto-parse")}
}

func (j *job) encoder(format string) yqlib.Encoder {
	switch format {
	case "yaml":
		return yqlib.NewYamlEncoder(j.yamlSettings())
	case "json":
		return yqlib.NewJSONEncoder(yqlib.JsonPreferences{Indent: j.indent, UnwrapScalar: j.Has("r")})
	case "xml":
		return yqlib.NewXMLEncoder(j.xmlSettings())
	case "csv", "tsv":
		return yqlib.NewCsvEncoder(j.tableSettings(format))
	case "props":
		s := yqlib.NewDefaultPropertiesPreferences()
		s.UnwrapScalar = j.yamlSettings().UnwrapScalar
		return yqlib.NewPropertiesEncoder(s)
	case "toml", "ini", "shell", "base64", "base64url", "uri":
		known, _ := yqlib.FormatFromString(format)
		return known.EncoderFactory()
	}
	j.refuseFormat(format)
	return nil
}

func (j *job) decoder(format string, yaml yqlib.YamlPreferences) yqlib.Decoder {
	switch format {
	case "yaml":
		return yqlib.NewYamlDecoder(yaml)
	case "xml":
		return yqlib.NewXMLDecoder(j.xmlSettings())
	case "csv", "tsv":
		return yqlib.NewCSVObjectDecoder(j.tableSettings(format))
	case "json", "toml", "props", "ini", "base64", "base64url", "uri":
		known, _ := yqlib.FormatFromString(format)
		return known.DecoderFactory()
	}
	j.refuseFormat(format)
	return nil
}

// readInputs evaluates each document, or all together. It returns what follows a file's front matter.
func (j *job) readInputs(files []string, format string, together bool, evaluate func(*list.List)) (rest []byte) {
	settings, count := j.yamlSettings(), 0
	settings.EvaluateTogether, j.documents = together, list.New()
	decoder := j.decoder(format, settings)
	for i, name := range files {
		var r io.Reader
		if j.Has("f") {
			data := bytes.TrimPrefix(j.readFile(name), []byte(byteOrderMark))
			end := len(data)
			if at := bytes.Index(data, []byte("\n---")); at >= 0 {
				end = at + 1
			}
			r, rest = bytes.NewReader(data[:end]), data[end:]
		}
		j.decodeFile(name, r, format, decoder, func(document *node) {
			document.SetFileIndex(i)
			document.EvaluateTogether = together
			j.documents.PushBack(document)
			if !together {
				evaluate(j.documents)
				j.documents = list.New()
			}
			count++
		})
	}
	if count == 0 {
		j.documents.PushBack(scalar("!!null", ""))
	}
	if j.documents.Len() > 0 {
		evaluate(j.documents)
	}
	return rest
}

// decodeFile visits the documents of a file, whose content is r unless that is nil.
func (j *job) decodeFile(name string, r io.Reader, format string, decoder yqlib.Decoder, visit func(*node)) {
	if r == nil {
		var f io.ReadCloser
		j.withCall(func(c *command.Call) (err error) { f, err = c.Open(name); return err })
		defer f.Close()
		r = f
	}
	if format == "props" {
		var data []byte
		j.withCall(func(c *command.Call) (err error) { data, err = c.ReadAll(r); return err })
		j.allocateProperties(string(data))
		r = bytes.NewReader(data)
	}
	counted := bufio.NewReader(&input{job: j, from: r, format: format})
	if start, _ := counted.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = counted.Discard(len(start)) // it is buffered
	}
	err := decoder.Init(counted)
	for index := uint(0); err == nil; index++ {
		var document *node
		if document, err = decoder.Decode(); err == nil {
			document.SetDocument(index)
			document.SetFilename(name)
			j.parsing = 0
			j.checkShape(document)
			visit(document)
		}
	}
	if !errors.Is(err, io.EOF) {
		j.guard.Must(fmt.Errorf("bad file '%s': %w", name, err))
	}
}

// input counts what a decoder will make of the text that it reads.
type input struct {
	job    *job
	from   io.Reader
	format string
	// These follow the nesting of JSON, whose decoder takes quadratic memory for it.
	depth           int
	quoted, escaped bool
}

func (in *input) Read(p []byte) (n int, err error) {
	in.job.withCall(func(*command.Call) error { n, err = in.from.Read(p); return nil })
	size := parsedSize(regex.View(p[:n]), in.format)
	in.job.allocate(size)
	if in.job.parsing += size; in.format != "json" {
		return n, err
	}
	for _, b := range p[:n] {
		switch {
		case in.escaped || in.quoted && b == '\\':
			in.escaped = !in.escaped
		case b == '"':
			in.quoted = !in.quoted
		case in.quoted:
		case b == '[' || b == '{':
			in.depth++
			in.job.checkDepth(in.depth)
		case b == ']' || b == '}':
			in.depth--
		}
	}
	return n, err
}

// parsedSize estimates the memory for parsing a text, by the marks that can start a node.
func parsedSize(text, format string) int {
	marks := []string{"\n", ",", ":", "[", "{", "- ", "? "}
	switch format {
	case "base64", "base64url", "uri":
		marks = nil
	case "json":
		marks = marks[1:5]
	case "yaml":
	default:
		marks = append(marks, "<", "=", ".", "\t", ";", "|")
	}
	size := 3 * len(text)
	for _, mark := range marks {
		size += 2 * nodeBytes * strings.Count(text, mark)
	}
	return size
}

// allocateProperties counts the nulls that a key such as a.1000 puts before its value.
func (j *job) allocateProperties(text string) {
	most, numbers := 0, regexp.MustCompile(`\d+`)
	for _, key := range regexp.MustCompile(`(?m)^[ \t]*(\\.|[^=:\s])+`).FindAllString(text, -1) {
		if strings.Contains(key, `\u`) || strings.Contains(key, `\`) && numbers.MatchString(key) {
			j.guard.Must(fmt.Errorf("the key %s has both digits and escapes, which is not supported", key))
		}
		for part := range strings.FieldsFuncSeq(strings.TrimSpace(key), func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
			most += padding(part)
		}
		j.checkDepth(strings.Count(key, "."))
	}
	j.fits(most)
}
