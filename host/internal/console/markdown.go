package console

import (
	"net/http"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// maxMarkdown is small because some texts take quadratic time and memory to render.
const maxMarkdown = 16 << 10

// markdownRoute lets the page show a cell's Markdown with no library of its own.
func markdownRoute() *httpapi.Route[API] {
	input := map[string]any{"required": []any{"text"}, "additionalProperties": false, "properties": map[string]any{
		"text": map[string]any{"type": "string", "maxLength": int64(maxMarkdown)},
	}}
	route := manifest.Route{Method: "POST", Path: "/v1/console/markdown", Summary: "Turn Markdown into HTML, and leave out any HTML that it has.", Input: input, Data: renderedMarkdown{}}
	return &httpapi.Route[API]{Route: route, Passive: true, Serve: func(_ API, c *httpapi.Call) error {
		var in struct {
			Text string `json:"text"`
		}
		if err := decode(c, &in); err != nil {
			return err
		}
		html := &boundedText{}
		if err := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Convert([]byte(in.Text), html); err != nil {
			return err
		}
		return c.Data(renderedMarkdown{html.text.String()})
	}}
}

type renderedMarkdown struct {
	HTML string `json:"html"`
}

// boundedText refuses HTML that is far longer than its source, as links to one long address make it.
type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	const most = 1 << 20
	if b.text.Len()+len(p) > most {
		return 0, httpapi.Failure(http.StatusRequestEntityTooLarge, "the HTML would be longer than %d bytes", most)
	}
	return b.text.Write(p)
}
