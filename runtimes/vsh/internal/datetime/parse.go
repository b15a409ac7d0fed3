package datetime

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

const maxPhrase = 1024

// Parse reads a date as date -d does. What it leaves out, and its zone, come from now.
func Parse(text string, now time.Time) (time.Time, error) {
	phrase, zone := strings.TrimSpace(text), now.Location()
	if rest, ok := strings.CutPrefix(phrase, `TZ="`); ok {
		var name string
		name, phrase, _ = strings.Cut(rest, `"`)
		now = now.In(Zone(name))
	}
	t, ok := time.Time{}, false
	if epoch, is := strings.CutPrefix(phrase, "@"); is {
		t, ok = parseEpoch(strings.TrimSpace(epoch))
	} else if len(phrase) <= maxPhrase {
		p := parser{tokens: tokenize(strings.ToLower(phrase)), now: now, year: now.Year(), month: int(now.Month()), day: now.Day()}
		for ok = true; ok && len(p.tokens) > 0; {
			ok = p.item()
		}
		if ok {
			t, ok = p.result()
		}
	}
	if !ok {
		return t, fmt.Errorf("invalid date ‘%s’", text)
	}
	return t.In(zone), nil
}

func parseEpoch(text string) (time.Time, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	seconds, err := strconv.ParseInt(whole, 10, 56)
	nanos := int64(nanosOf(fraction))
	if strings.HasPrefix(whole, "-") {
		nanos = -nanos
	}
	return time.Unix(seconds, nanos), err == nil && gnu.Span(fraction, gnu.Digits) == len(fraction)
}

func nanosOf(fraction string) int {
	n, _ := strconv.Atoi((fraction + "000000000")[:9])
	return n
}

// token is a number (kind 'n'), one with a sign ('s'), a word ('w'), or any other byte.
type token struct {
	kind  byte
	text  string
	value int
	// minus tells -00:30 from +00:30.
	minus bool
}

func tokenize(text string) (tokens []token) {
	for text = strings.TrimLeft(text, " \t\n"); text != ""; text = strings.TrimLeft(text, " \t\n") {
		t := token{kind: 'n'}
		sign := text[0]
		if sign == '+' || sign == '-' {
			t.kind, text = 's', strings.TrimLeft(text[1:], " ")
		}
		size := gnu.Span(text, gnu.Digits)
		switch {
		case size > 0:
			n, err := strconv.ParseInt(text[:size], 10, 48)
			if t.text, t.value, t.minus = text[:size], int(n), sign == '-'; t.minus {
				t.value = -t.value
			}
			if err != nil && (len(tokens) == 0 || tokens[len(tokens)-1].kind != '.') {
				t.kind = '?'
			}
		case t.kind == 's':
			continue
		case 'a' <= sign && sign <= 'z':
			size = gnu.Span(text, "abcdefghijklmnopqrstuvwxyz.")
			t = token{kind: 'w', text: strings.ReplaceAll(text[:size], ".", "")}
		default:
			t, size = token{kind: sign}, 1
		}
		tokens, text = append(tokens, t), text[size:]
	}
	return tokens
}

type parser struct {
	tokens []token
	now    time.Time

	year, month, day, hour, minute, second, nanos int
	zone                                          *time.Location
	weekday, ordinal                              int
	// shift holds months, days and seconds.
	shift                         [3]int
	dates, times, weekdays, zones int
	shifted, hasYear              bool
}

// at reports whether the next tokens are of these kinds.
func (p *parser) at(kinds string) bool {
	for i := range len(kinds) {
		if i >= len(p.tokens) || p.tokens[i].kind != kinds[i] {
			return false
		}
	}
	return true
}

func (p *parser) take(n int) []token {
	taken := p.tokens[:n]
	p.tokens = p.tokens[n:]
	return taken
}

func (p *parser) word(i int) string {
	if i < len(p.tokens) && p.tokens[i].kind == 'w' {
		return p.tokens[i].text
	}
	return ""
}

func (p *parser) item() bool {
	switch {
	case p.at(","):
		p.take(1)
	case p.at("n:n") || p.at("nw") && (p.word(1) == "am" || p.word(1) == "pm"):
		return p.clock()
	case (p.at("nw") || p.at("sw")) && isUnit(p.word(1)):
		p.relative(p.take(1)[0].value)
	case p.at("nss") && !isUnit(p.word(3)):
		t := p.take(3)
		p.setDate(&t[0], -t[1].value, -t[2].value)
	case p.at("n/n/n"):
		if t := p.take(5); len(t[0].text) >= 4 {
			p.setDate(&t[0], t[2].value, t[4].value)
		} else {
			p.setDate(&t[4], t[0].value, t[2].value)
		}
	case p.at("n/n"):
		t := p.take(3)
		p.setDate(nil, t[0].value, t[2].value)
	case p.at("nw") && monthOf(p.word(1)) > 0:
		t := p.take(2)
		var year *token
		if (p.at("n") || p.at("s")) && !p.at("n:") && !isUnit(p.word(1)) {
			year = &p.take(1)[0]
		}
		p.setDate(year, monthOf(t[1].text), t[0].value)
	case p.at("n"):
		p.bareNumber(p.take(1)[0])
	default:
		return p.at("w") && p.phrase()
	}
	return true
}

func (p *parser) setDate(year *token, month, day int) {
	if p.dates++; year != nil {
		p.setYear(*year)
	}
	p.month, p.day = month, day
}

func (p *parser) setYear(t token) {
	if p.year, p.hasYear = max(t.value, -t.value), true; len(t.text) == 2 {
		p.year = 1969 + (p.year+31)%100
	}
}

func (p *parser) bareNumber(t token) {
	switch digits := len(t.text); {
	case p.dates > 0 && !p.hasYear && !p.shifted && (p.times > 0 || digits > 2):
		p.setYear(t)
	case digits > 4:
		p.setDate(&token{text: t.text[:digits-4], value: t.value / 10000}, t.value/100%100, t.value%100)
	case digits > 2:
		p.hour, p.minute, p.times = t.value/100, t.value%100, p.times+1
	default:
		p.hour, p.times = t.value, p.times+1
	}
}

func (p *parser) clock() bool {
	p.times++
	p.hour = p.take(1)[0].value
	for _, part := range []*int{&p.minute, &p.second} {
		if p.at(":n") {
			*part = p.take(2)[1].value
		}
	}
	if p.at(".n") || p.at(",n") {
		p.nanos = nanosOf(p.take(2)[1].text)
	}
	if half := p.word(0); half == "am" || half == "pm" {
		if p.take(1); p.hour < 1 || p.hour > 12 {
			return false
		}
		if p.hour %= 12; half == "pm" {
			p.hour += 12
		}
	} else if p.at("s") { // as in GNU date, even in "10:00 +1 day"
		return p.offset(0)
	}
	return true
}

// offset sets the zone to some minutes east, plus any number that follows.
func (p *parser) offset(minutes int) bool {
	if p.at("s") {
		t := p.take(1)[0]
		switch {
		case p.at(":n") && t.minus:
			minutes += t.value*60 - p.take(2)[1].value
		case p.at(":n"):
			minutes += t.value*60 + p.take(2)[1].value
		case len(t.text) <= 2:
			minutes += t.value * 60
		default:
			minutes += t.value/100*60 + t.value%100
		}
	}
	p.zone, p.zones = time.FixedZone("", minutes*60), p.zones+1
	return max(minutes, -minutes) <= 24*60
}

func (p *parser) phrase() bool {
	word := p.word(0)
	if isUnit(word) {
		p.relative(1)
		return true
	}
	p.take(1)
	if days, ok := map[string]int{"now": 0, "today": 0, "tomorrow": 1, "yesterday": -1}[word]; ok {
		p.shift[1], p.shifted = p.shift[1]+days, true
		return true
	}
	if n, ok := ordinalOf(word); ok && isUnit(p.word(0)) {
		p.relative(n)
		return true
	} else if ok && p.at("w") && weekdayOf(p.word(0)) >= 0 {
		p.ordinal, word = n, p.take(1)[0].text
	}
	switch minutes, isZone := zoneOf(word); {
	case weekdayOf(word) >= 0:
		p.weekday, p.weekdays = weekdayOf(word), p.weekdays+1
	case monthOf(word) > 0 && p.at("ss"):
		t := p.take(2)
		p.setDate(&t[1], monthOf(word), -t[0].value)
	case monthOf(word) > 0 && p.at("n"):
		p.setDate(nil, monthOf(word), p.take(1)[0].value)
	case word == "t":
		return p.dates > 0 && p.at("n")
	case isZone && isUnit(p.word(1)):
		p.zone, p.zones = time.FixedZone("", minutes*60), p.zones+1
	default:
		return isZone && p.offset(minutes)
	}
	return true
}

// relative reads a unit, of which there are n.
func (p *parser) relative(n int) {
	slot, size := unitOf(p.take(1)[0].text)
	if p.word(0) == "ago" {
		n = -n
	}
	if p.word(0) == "ago" || p.word(0) == "hence" {
		p.take(1)
	}
	p.shift[slot], p.shifted = p.shift[slot]+n*size, true
}

func (p *parser) result() (time.Time, bool) {
	zone := p.now.Location()
	if p.zone != nil {
		zone = p.zone
	}
	onlyShift := p.shifted && p.dates+p.times+p.weekdays == 0
	if onlyShift {
		p.hour, p.minute, p.second = p.now.Clock()
		p.nanos = p.now.Nanosecond()
	}
	t := time.Date(p.year, time.Month(p.month), p.day, p.hour, p.minute, p.second, p.nanos, zone)
	const far = 1 << 31
	if max(p.dates, p.times, p.weekdays, p.zones) > 1 || max(p.year, p.shift[0], -p.shift[0], p.shift[1], -p.shift[1]) > far ||
		int(t.Month()) != p.month || t.Day() != p.day || t.Hour() != p.hour || t.Minute() != p.minute || t.Second() != p.second {
		return t, false
	}
	if onlyShift && p.zone == nil {
		t = p.now // which of a repeated hour's two it is
	}
	if p.weekdays > 0 && p.dates == 0 {
		ahead, weeks := (p.weekday-int(t.Weekday())+7)%7, p.ordinal
		if weeks > 0 && ahead > 0 {
			weeks--
		}
		t = t.AddDate(0, 0, ahead+7*weeks)
	}
	if p.shift[0] != 0 || p.shift[1] != 0 {
		t = t.AddDate(0, p.shift[0], p.shift[1])
	}
	return time.Unix(t.Unix()+int64(p.shift[2]), int64(t.Nanosecond())), true
}
