package netcmd

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

const markdownHelp = `Usage: html-to-markdown [OPTION]... [FILE]
Turn HTML into Markdown, with tables. Scripts and styles are left out.
  -b, --bullet=CHAR    -, + or *
  -c, --code=FENCE     three backticks or ~~~
  -r, --hr=TEXT        a horizontal rule, in place of ---
      --heading-style=atx|setext
      --domain=URL     make relative links absolute
`

// nodeBytes is about what the parser and the converter hold for each element.
const nodeBytes = 400

func htmlToMarkdown(c *command.Call) error {
	flags, err := command.ParseFlags("b|bullet= c|code= r|hr= heading-style= domain=", c.Args[1:])
	if err != nil {
		return err
	} else if len(flags.Operands) > 1 {
		return fmt.Errorf("extra operand '%s'", flags.Operands[1])
	}
	value := func(name, fallback string) string {
		given, _ := flags.Value(name)
		return cmp.Or(given, fallback)
	}
	headings := commonmark.HeadingStyleATX
	if style := value("heading-style", "atx"); style == "setext" {
		headings = commonmark.HeadingStyleSetext
	} else if style != "atx" {
		return fmt.Errorf("the heading style is atx or setext, not '%s'", style)
	}
	source, err := c.ReadFile(append(flags.Operands, "-")[0])
	if err != nil {
		return err
	}
	// The libraries have no hook for allocations, so they are estimated.
	if err := c.Reserve(int64(4*len(source) + nodeBytes*bytes.Count(source, []byte("<")))); err != nil {
		return err
	}
	if err := c.Reserve(nodeBytes * reopened(source)); err != nil {
		return err
	}
	document, err := html.Parse(&parserInput{c, bytes.NewReader(source)})
	if err != nil {
		return err
	}
	if err := c.Reserve(expansion(document, 0)); err != nil {
		return err
	}
	convert := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(table.WithHeaderPromotion(true), table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal)),
		commonmark.NewCommonmarkPlugin(commonmark.WithBulletListMarker(value("b", "-")), commonmark.WithCodeBlockFence(value("c", "```")),
			commonmark.WithHorizontalRule(value("r", "---")), commonmark.WithHeadingStyle(headings), commonmark.WithListEndComment(false)),
	))
	convert.Register.Renderer(func(converter.Context, converter.Writer, *html.Node) converter.RenderStatus {
		if c.Err() != nil {
			return converter.RenderSuccess // which skips the node's content
		}
		return converter.RenderTryNext
	}, converter.PriorityEarly-1)
	text, err := convert.ConvertNode(document, converter.WithDomain(value("domain", "")))
	if err = cmp.Or(c.Err(), err); err != nil || len(text) == 0 {
		return err
	}
	_, err = c.Stdout.Write(append(text, '\n'))
	return err
}

// reopened bounds the elements that the parser makes beyond those in the text:
// in each new block it opens again the formatting elements that were left open.
func reopened(source []byte) (elements int64) {
	// Of those with the same attributes, it keeps three.
	open, count := map[string]int{}, 0
	unclosed, formatting := map[string][]string{}, strings.Fields("b big code em font i nobr s small strike strong tt u")
	for tokens := html.NewTokenizer(bytes.NewReader(source)); ; {
		kind := tokens.Next()
		if kind == html.ErrorToken {
			return elements
		}
		tag := string(tokens.Raw())
		name, _ := tokens.TagName()
		stack := unclosed[string(name)]
		switch {
		case len(name) == 0:
		case !slices.Contains(formatting, string(name)):
			elements += int64(count)
		case kind != html.EndTagToken:
			unclosed[string(name)] = append(stack, tag)
			if open[tag]++; open[tag] <= 3 {
				count++
			}
		case len(stack) > 0:
			tag, unclosed[string(name)] = stack[len(stack)-1], stack[:len(stack)-1]
			if open[tag]--; open[tag] < 3 {
				count--
			}
		}
	}
}

// parserInput stops the parser when the command must stop.
type parserInput struct {
	call *command.Call
	from *bytes.Reader
}

func (in *parserInput) Read(p []byte) (int, error) {
	if err := in.call.Err(); err != nil {
		return 0, err
	}
	return in.from.Read(p[:min(len(p), 4<<10)])
}

// expansion estimates the bytes by which Markdown outgrows a tree: indentation
// is repeated on every line, and a table is filled up to a rectangle.
func expansion(n *html.Node, indent int64) int64 {
	size := indent * int64(1+strings.Count(n.Data, "\n"))
	switch {
	case n.Type != html.ElementNode:
	case n.Data == "li" || n.Data == "blockquote":
		indent += 16
	case n.Data == "table":
		var rows, columns int64
		for row := range n.Descendants() {
			if row.Data != "tr" {
				continue
			}
			var cells int64
			for cell := range row.ChildNodes() {
				cells, rows = cells+clampSpan(cell, "colspan"), rows+clampSpan(cell, "rowspan")-1
			}
			rows, columns = rows+1, max(columns, cells)
		}
		size += 32 * rows * columns
	}
	for child := range n.ChildNodes() {
		size += expansion(child, indent)
	}
	return size
}

// clampSpan bounds how many cells one may span, and returns that number.
func clampSpan(cell *html.Node, name string) int64 {
	const widest = 100
	span := 1
	for i, attribute := range cell.Attr {
		if attribute.Key == name {
			n, _ := strconv.Atoi(attribute.Val)
			span = min(max(n, span), widest)
			cell.Attr[i].Val = strconv.Itoa(span)
		}
	}
	return int64(span)
}
