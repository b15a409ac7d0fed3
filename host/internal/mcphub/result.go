package mcphub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A result goes into a model's context, so it is held to far less than a REST reply.
const (
	// maxString bounds each string in a handler's data, and maxText all of it as JSON.
	maxString = 100_000
	maxText   = 400_000
	maxImages = 16
	// maxImageBytes bounds a result's images together, before base64.
	maxImageBytes = 6 << 20
)

// bounds is how many bytes a result may have in each string, and in all.
type bounds struct{ each, all int }

// whole cuts nothing. A reply is then bounded only by maxMessage, beyond which it is an error.
var whole = bounds{math.MaxInt, math.MaxInt}

// wantsWhole reports whether a tool's checked input has "truncate": false.
func wantsWhole(input []byte) bool {
	var fields map[string]json.RawMessage
	return json.Unmarshal(input, &fields) == nil && string(fields["truncate"]) == "false"
}

// plainMessage is the message of an envelope that has nothing to say.
const plainMessage = "Operation successful"

var imageTypes = []string{"image/png", "image/jpeg"}

func text(s string) *mcp.TextContent { return &mcp.TextContent{Text: cut(s, maxText)} }

func failure(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{text(fmt.Sprintf(format, args...))}, IsError: true}
}

// cut takes the middle out of a text of more than limit bytes.
func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head, tail := limit/2, len(s)-limit/2
	for head > 0 && !utf8.RuneStart(s[head]) {
		head--
	}
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", s[:head], tail-head, s[tail:])
}

// resultOf turns a handler's reply into a tool's result, within the usual bounds.
func resultOf(status int, contentType string, body []byte) *mcp.CallToolResult {
	return bounds{maxString, maxText}.resultOf(status, contentType, body)
}

func (limit bounds) resultOf(status int, contentType string, body []byte) *mcp.CallToolResult {
	var pictures gallery
	var data any
	failed := status >= http.StatusBadRequest
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.UseNumber()
	switch kind, _, _ := mime.ParseMediaType(contentType); {
	case slices.Contains(imageTypes, kind):
		data = pictures.add(kind, body)
	case (kind == "" || kind == "application/json") && json.Valid(body):
		_ = dec.Decode(&data) // it is valid
	case utf8.Valid(body):
		data = string(body)
	default:
		return failure("the tool's reply is %d bytes of %q, which is neither text nor a PNG or JPEG image", len(body), contentType)
	}

	var message, hint string
	if envelope, _ := data.(map[string]any); envelope != nil {
		if success, ok := envelope["success"].(bool); ok {
			message, _ = envelope["message"].(string)
			hint, _ = envelope["hint"].(string)
			data, failed = envelope["data"], failed || !success
		}
	}
	result := &mcp.CallToolResult{IsError: failed}
	var shown string
	shown, result.StructuredContent = render(pictures.extract(data, limit.each), limit.all)
	texts := []string{shown, message, hint}
	if failed {
		texts = []string{message, shown, hint}
	} else if message == plainMessage && shown != "" {
		texts = []string{shown, hint}
	}
	for _, s := range texts {
		if s != "" {
			result.Content = append(result.Content, &mcp.TextContent{Text: cut(s, limit.all)})
		}
	}
	if len(result.Content) == 0 {
		result.Content = append(result.Content, text(fmt.Sprintf("The tool's reply is empty, with status %d.", status)))
	}
	result.Content = append(result.Content, pictures.images...)
	return result
}

// render returns data as text and, if it is an object that fits, as structured content.
func render(data any, limit int) (shown string, structured any) {
	switch v := data.(type) {
	case nil:
		return "", nil
	case string:
		return v, nil
	}
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(data) // it was decoded from JSON
	shown = strings.TrimSuffix(out.String(), "\n")
	if _, isObject := data.(map[string]any); isObject && len(shown) <= limit {
		return shown, json.RawMessage(shown)
	}
	return shown, nil
}

// gallery collects the images of one result.
type gallery struct {
	images []mcp.Content
	size   int
}

// add takes an image, and returns the note that stands in its place.
func (g *gallery) add(kind string, image []byte) string {
	if len(g.images) == maxImages || g.size+len(image) > maxImageBytes {
		return fmt.Sprintf("[left out: a result holds at most %d images and %d MiB of them; save it to a file]", maxImages, maxImageBytes>>20)
	}
	g.images, g.size = append(g.images, &mcp.ImageContent{MIMEType: kind, Data: image}), g.size+len(image)
	return fmt.Sprintf("[image %d]", len(g.images))
}

// extract moves the images out of the MIME bundles in a JSON value, and cuts its long strings.
func (g *gallery) extract(value any, limit int) any {
	switch v := value.(type) {
	case string:
		return cut(v, limit)
	case []any:
		for i, item := range v {
			v[i] = g.extract(item, limit)
		}
	case map[string]any:
		// The entries of a bundle are forms of one picture, so one of them is enough.
		var note string
		for _, kind := range imageTypes {
			encoded, _ := v[kind].(string)
			if image, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(image) > 0 {
				if note == "" {
					note = g.add(kind, image)
				}
				v[kind] = note
			}
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = g.extract(v[key], limit)
		}
	}
	return value
}
