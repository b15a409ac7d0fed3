package main

import (
	"cmp"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"

	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// maxTags bounds the passes over a page's tree, which cannot pause.
	maxTags = 100_000
	// These say how much is parsed or rendered between pauses.
	bytesPerStep = 64 << 10
	nodesPerStep = 1000
)

// yield pauses long work. That lets the instance serve other requests, and keeps each event within its time limit.
func yield(t *pdk.Task) error { return t.Sleep(time.Millisecond) }

// pageToMarkdown converts HTML. Relative links are resolved against address, unless that is "".
func pageToMarkdown(t *pdk.Task, text, address string) (string, error) {
	if strings.Count(text, "<")-strings.Count(text, "</") > maxTags {
		return "", pdk.Fail(413, "the page has more than %d elements, which is the most that are converted", maxTags)
	}
	document, err := html.Parse(&pausingReader{t: t, text: strings.NewReader(text)})
	if err != nil {
		return "", pdk.Invalid("uri", "names a page that cannot be parsed: %v", err)
	}
	if page, err := url.Parse(address); err == nil && address != "" {
		resolveLinks(document, page)
	}
	separateControls(document)
	pages := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), strikethrough.NewStrikethroughPlugin(), commonmark.NewCommonmarkPlugin(commonmark.WithListEndComment(false)),
		table.NewTablePlugin(table.WithHeaderPromotion(true), table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve)),
	))
	var nodes int
	var cancelled error
	pages.Register.Renderer(func(converter.Context, converter.Writer, *html.Node) converter.RenderStatus {
		if nodes++; nodes%nodesPerStep == 0 && cancelled == nil {
			cancelled = yield(t)
		}
		if cancelled != nil {
			return converter.RenderSuccess // which skips the node's content
		}
		return converter.RenderTryNext
	}, converter.PriorityEarly-1)
	markdown, err := pages.ConvertNode(document)
	return string(markdown), cmp.Or(cancelled, err)
}

// resolveLinks makes the addresses of links and images absolute, as a browser would.
func resolveLinks(document *html.Node, page *url.URL) {
	for node := range document.Descendants() {
		for i, attribute := range node.Attr {
			if attribute.Key != "href" && attribute.Key != "src" {
				continue
			}
			if target, err := page.Parse(strings.TrimSpace(attribute.Val)); err == nil && node.Data == "base" {
				page = target
			} else if err == nil {
				node.Attr[i].Val = target.String()
			}
		}
	}
}

// separateControls puts a space after each button and option, whose texts would otherwise run together.
func separateControls(document *html.Node) {
	for node := range document.Descendants() {
		if node.Type == html.ElementNode && (node.Data == "button" || node.Data == "option") {
			node.Parent.InsertBefore(&html.Node{Type: html.TextNode, Data: " "}, node.NextSibling)
		}
	}
}

type pausingReader struct {
	t    *pdk.Task
	text io.Reader
	read int
}

func (r *pausingReader) Read(p []byte) (int, error) {
	if r.read >= bytesPerStep {
		r.read = 0
		if err := yield(r.t); err != nil {
			return 0, err
		}
	}
	n, err := r.text.Read(p)
	r.read += n
	return n, err
}
