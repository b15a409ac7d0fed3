package screen

import (
	"fmt"
	"math/rand"
	"slices"
	"strings"
	"testing"
)

func drawn(t *testing.T, cols, rows int, output string) *Screen {
	t.Helper()
	s := New(cols, rows)
	draw(t, s, output)
	return s
}

func draw(t *testing.T, s *Screen, output string) {
	t.Helper()
	if err := s.Draw([]byte(output)); err != nil {
		t.Fatalf("%v: %q", err, output)
	}
}

func resize(t *testing.T, s *Screen, cols, rows int) {
	t.Helper()
	if err := s.Resize(cols, rows); err != nil {
		t.Fatal(err)
	}
}

func shows(t *testing.T, s *Screen, want string) {
	t.Helper()
	if got := s.Text(); got != want {
		t.Errorf("the screen has %q, want %q", got, want)
	}
}

func TestDrawing(t *testing.T) {
	for output, want := range map[string]string{
		"old\x1b[?1049h\x1b[2J\x1b[6n\x1b[c\x1b[2;3Hé here": "\n  é here",
		"under\x1b[?1049hover\x1b[?1049l!":                  "under!",
		"123456789日本":                                       "123456789\n日本",
		"日本\x1b[2Gx":                                        " x本",
		"1234567890\r\nx":                                   "1234567890\nx",
		"a\r\nb\r\nc\r\nd\x1b[2;3r\x1b[3H\nx":               "a\nc\nx\nd",
		"abcdef\x1b[2G\x1b[2P\x1b[@":                        "a def",
		"\x1b(0lqk\x1b(Bq\x1b[2b":                           "┌─┐qqq",
		"\x1b]0;titlé\aa\x1bP+q\a\x1b\\\tb":                 "a       b",
		"e\u0301x\b\b\x1b[Cy":                               "e\u0301y",
	} {
		shows(t, drawn(t, 10, 4, output), want)
	}
}

func TestResizeWrapsLinesAnewButNotTheCursors(t *testing.T) {
	s := drawn(t, 10, 4, "first\r\n0123456789abc日本語defg\r\n$ typed and more")
	resize(t, s, 30, 5)
	shows(t, s, "first\n0123456789abc日本語defg\n$ typed an\nd more")
	// This is how readline redraws.
	draw(t, s, "\r\x1b[K\x1b[A\r\x1b[K$ typed and more")
	shows(t, s, "first\n0123456789abc日本語defg\n$ typed and more")
	resize(t, s, 14, 3)
	shows(t, s, "0123456789abc\n日本語defg\n$ typed and mo")

	draw(t, s, "\x1b[H\x1b[2J$ ")
	resize(t, s, 30, 8)
	shows(t, s, "$")
}

func TestResizeKeepsOutputThatAPromptFollows(t *testing.T) {
	s := drawn(t, 10, 4, "no line end here\x1b[?2004h$ ")
	resize(t, s, 8, 4)
	draw(t, s, "\r\x1b[K$ ")
	resize(t, s, 20, 4)
	shows(t, s, "no line end here\n$")
}

func TestResizeKeepsWhatIsUnderTheAlternateScreen(t *testing.T) {
	s := drawn(t, 10, 5, "0123456789abc\r\n$ vim\r\n\x1b[?1049h\x1b[Hediting")
	resize(t, s, 20, 5)
	shows(t, s, "editing")
	draw(t, s, "\x1b[?1049l$ ")
	shows(t, s, "0123456789abc\n$ vim\n$")
}

func TestHistoryIsBoundedAndKeepsTheScreenInPlace(t *testing.T) {
	var lines strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&lines, "%d\r\n", i)
	}
	for _, output := range []string{lines.String(), strings.Repeat("one long line ", 200_000)} {
		s := drawn(t, 97, 5, output)
		paint := s.Picture().Paint
		if len(paint) < 50<<10 || len(paint) > 700<<10 {
			t.Errorf("the picture has %d bytes", len(paint))
		}
		shows(t, drawn(t, 97, 5, paint), s.Text())
	}
}

// pieces are what random output is made of.
var pieces = strings.Split("a|bcd|efghijklm| |日|本語|e\u0301|\r|\n|\r\n|\r\n|\b|\t|\x0e|\x0f|\x1b(0|\x1b(B|\x1b)0|\x1b7|\x1b8|\x1bM|\x1bD|\x1bE|\x1bH|\x1b=|\x1b]0;t\a|"+
	"^A|^2B|^3C|^D|^H|^3;4H|^99;99H|^5G|^2d|^J|^1J|^2J|^3J|^K|^1K|^2K|^2X|^2@|^3P|^L|^2M|^S|^2T|^2;4r|^r|^Z|^3g|^4h|^4l|^!p|^4 q|"+
	"^m|^1;31m|^44m|^38;5;200m|^48:2::1:2:3m|^4:3;97m|^?1049h|^?1049l|^?47h|^?47l|^?6h|^?6l|^?7l|^?7h|^?25l|^?1h|^?1002;1006h|^?2004h", "|")

func randomOutput(random *rand.Rand) string {
	var output strings.Builder
	for range random.Intn(60) {
		output.WriteString(strings.Replace(pieces[random.Intn(len(pieces))], "^", "\x1b[", 1))
	}
	return output.String()
}

// looks describes all that a person could see of a screen, and its modes.
func looks(s *Screen) string {
	var text []byte
	for _, line := range s.lines {
		line.extend(s.cols)
		for _, c := range line.cells {
			text = c.appendText(c.style.appendCode(text))
		}
	}
	return fmt.Sprintf("%q at %d,%d with %+v and %+v", text, min(s.x, s.cols-1), s.y, s.modes, s.pen)
}

func TestAPaintedScreenGoesOnLikeTheFirst(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 5000 {
		before, after := randomOutput(random), randomOutput(random)
		first := drawn(t, 1+random.Intn(12), 1+random.Intn(6), before)
		resize(t, first, 1+random.Intn(12), 1+random.Intn(6))
		draw(t, first, "\x1b[Hx\x1b[3") // the cut falls in an escape code
		picture := first.Picture()
		second := drawn(t, picture.Cols, picture.Rows, picture.Paint)
		for _, more := range []string{"2m", after, "\x1b[?1049l"} {
			draw(t, first, more)
			draw(t, second, more)
			if looks(first) != looks(second) {
				t.Fatalf("after %q, painted as %q, and then %q:\n%s\n%s", before, picture.Paint, more, looks(first), looks(second))
			}
		}
	}
}

func TestRepeatIsLikePrintingAgain(t *testing.T) {
	for _, before := range []string{"", "\x1b[4h", "\x1b[?7l", "\x1b[4h\x1b[?7l"} {
		for _, char := range []string{"x", "日"} {
			for n := 1; n <= 7; n++ {
				start := "a本cdefghijklm\x1b[1;3H" + before + char
				got, want := drawn(t, 7, 3, fmt.Sprintf("%s\x1b[%db", start, n)), drawn(t, 7, 3, start+strings.Repeat(char, n))
				if looks(got) != looks(want) {
					t.Errorf("%q and %d more:\n%s\n%s", start, n, looks(got), looks(want))
				}
			}
		}
	}
}

// randomCode returns a control sequence with any command and numbers, or any bytes.
func randomCode(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.Intn(len(from))] }
	number := func() string {
		return pick("", "0", "1", "2", "3", "4", "6", "7", "38", "47", "1049", "2004", "65535", "99999999999999999999")
	}
	if random.Intn(4) == 0 {
		noise := make([]byte, random.Intn(6))
		random.Read(noise)
		return pick("", "\x1b", "\x1b[", "\x1b]") + string(noise)
	}
	return "\x1b[" + pick("", "", "?") + number() + pick("", ";", ":") + number() + string(rune('@'+random.Intn(63)))
}

func TestAnyOutputAtAnySizeStaysWithinTheScreen(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	side := func() int { return []int{1, 1, 2, 2, 3, 5, 8, 13, 40}[random.Intn(9)] }
	for range 300 {
		s := New(side(), side())
		for range 200 {
			switch random.Intn(8) {
			case 0:
				resize(t, s, side(), side())
			case 1:
				draw(t, s, randomOutput(random))
			case 2:
				draw(t, s, pieces[random.Intn(7)])
			default:
				draw(t, s, randomCode(random))
			}
			for _, b := range []*buffer{&s.main, &s.alt} {
				tooWide := slices.ContainsFunc(b.lines, func(r row) bool { return len(r.cells) > s.cols || r.at(0).char == secondHalf })
				if tooWide || len(b.lines) != s.rows || b.x < 0 || b.x > s.cols || b.y < 0 || max(b.y, b.bottom) >= s.rows {
					t.Fatalf("a screen of %d by %d has %+v", s.cols, s.rows, *b)
				}
			}
			if random.Intn(20) == 0 {
				drawn(t, s.cols, s.rows, s.Picture().Paint).Release()
			}
		}
	}
}

func BenchmarkFlood(b *testing.B) {
	s, output := New(120, 40), []byte(strings.Repeat("1234567\r\n", 10_000))
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		_ = s.Draw(output)
	}
}
