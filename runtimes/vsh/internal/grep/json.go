package grep

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"
)

// stats is what rg's --stats and --json say of one search, or of all. The fields are in ripgrep's order.
type stats struct {
	Elapsed           elapsed `json:"elapsed"`
	Searches          int     `json:"searches"`
	SearchesWithMatch int     `json:"searches_with_match"`
	BytesSearched     int     `json:"bytes_searched"`
	BytesPrinted      int     `json:"bytes_printed"`
	MatchedLines      int     `json:"matched_lines"`
	Matches           int     `json:"matches"`
}

type elapsed time.Duration

func (e elapsed) MarshalJSON() ([]byte, error) {
	d := time.Duration(e)
	return fmt.Appendf(nil, `{"secs":%d,"nanos":%d,"human":"%.6fs"}`, d/time.Second, d%time.Second, d.Seconds()), nil
}

func (s *stats) add(one stats) {
	s.Elapsed += one.Elapsed
	s.Searches += one.Searches
	s.SearchesWithMatch += one.SearchesWithMatch
	s.BytesSearched += one.BytesSearched
	s.BytesPrinted += one.BytesPrinted
	s.MatchedLines += one.MatchedLines
	s.Matches += one.Matches
}

// countingWriter counts the bytes of stdout.
type countingWriter struct {
	to    io.Writer
	count int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.count += len(p)
	return w.to.Write(p)
}

func (s *searcher) bytesPrinted() int { return s.stdout.count + s.out.Buffered() }

// data is text, or bytes in base64 where it is not UTF-8.
type data struct {
	Text  *string `json:"text,omitempty"`
	Bytes []byte  `json:"bytes,omitempty"`
}

func dataOf(text string) data {
	if utf8.ValidString(text) {
		return data{Text: &text}
	}
	return data{Bytes: []byte(text)}
}

type submatch struct {
	Match data `json:"match"`
	Start int  `json:"start"`
	End   int  `json:"end"`
}

func (s *searcher) writeMessage(kind string, content any) {
	encoder := json.NewEncoder(s.out)
	encoder.SetEscapeHTML(false)
	// As with write, a failure shows at the next flush.
	_ = encoder.Encode(struct {
		Type string `json:"type"`
		Data any    `json:"data"`
	}{kind, content})
}

// printJSON is [search.print] for --json.
func (f *search) printJSON(l line, mark byte) error {
	if f.lastPrinted < 0 {
		f.writeMessage("begin", map[string]data{"path": dataOf(f.name)})
	}
	f.lastPrinted = l.number
	const submatchBytes = 100
	submatches := []submatch{}
	var tooMany error
	err := f.eachMatch(l.text, func(at []int) {
		if tooMany = f.call.Budget.Fits(int64(len(submatches)) * submatchBytes); tooMany == nil {
			submatches = append(submatches, submatch{dataOf(l.text[at[0]:at[1]]), at[0], at[1]})
		}
	})
	if tooMany != nil {
		return tooMany
	}
	kind, text, number := "context", l.text, &l.number
	if mark == ':' {
		kind = "match"
	}
	if l.offset+len(text) < f.bytesRead {
		text += string(f.eol)
	}
	if !f.numbers {
		number = nil
	}
	f.writeMessage(kind, struct {
		Path       data       `json:"path"`
		Lines      data       `json:"lines"`
		LineNumber *int       `json:"line_number"`
		Offset     int        `json:"absolute_offset"`
		Submatches []submatch `json:"submatches"`
	}{dataOf(f.name), dataOf(text), number, l.offset, submatches})
	return err
}

// countSelected counts a selected line, or the lines of a multi-line match, for the statistics.
func (f *search) countSelected(l line) error {
	if f.stats.MatchedLines++; f.multiline {
		f.stats.MatchedLines += strings.Count(l.text, "\n")
	}
	return f.eachMatch(l.text, func([]int) { f.stats.Matches++ })
}

// finishStats adds a file's statistics to the totals, and ends its messages.
func (f *search) finishStats(began time.Time, printedBefore int) {
	if f.json && f.report == reportLines && f.lastPrinted < 0 {
		return // ripgrep leaves out a file of which it printed nothing
	}
	f.stats.Elapsed, f.stats.Searches, f.stats.SearchesWithMatch = elapsed(time.Since(began)), 1, min(f.count, 1)
	f.stats.BytesSearched, f.stats.BytesPrinted = f.offset, f.bytesPrinted()-printedBefore
	f.totals.add(f.stats)
	if !f.json || f.lastPrinted < 0 {
		return
	}
	var nul *int
	if f.nul >= 0 {
		nul = &f.nul
	}
	f.writeMessage("end", struct {
		Path         data  `json:"path"`
		BinaryOffset *int  `json:"binary_offset"`
		Stats        stats `json:"stats"`
	}{dataOf(f.name), nul, f.stats})
}

func (s *searcher) printTotals(took time.Duration) {
	t := s.totals
	if s.json {
		s.writeMessage("summary", map[string]any{"elapsed_total": elapsed(took), "stats": t})
		return
	}
	s.write(fmt.Sprintf("\n%d matches\n%d matched lines\n%d files contained matches\n%d files searched\n%d bytes printed\n%d bytes searched\n",
		t.Matches, t.MatchedLines, t.SearchesWithMatch, t.Searches, t.BytesPrinted, t.BytesSearched))
	s.write(fmt.Sprintf("%.6f seconds spent searching\n%.6f seconds\n", time.Duration(t.Elapsed).Seconds(), took.Seconds()))
}
