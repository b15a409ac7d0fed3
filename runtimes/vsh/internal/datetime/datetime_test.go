package datetime_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
)

// Dates that do not depend on the clock are compared with GNU date in package syscmd.
func TestPhrasesCountFromNow(t *testing.T) {
	wednesday := time.Date(2024, 1, 17, 10, 30, 5, 0, time.UTC)
	for phrase, want := range map[string]string{
		"now": "01-17 10:30:05", "": "01-17 00:00:00", "yesterday": "01-16 10:30:05", "tomorrow 9am": "01-18 09:00:00", "2 hours ago": "01-17 08:30:05", "+1 week": "01-24 10:30:05",
		"friday": "01-19 00:00:00", "wed": "01-17 00:00:00", "next wednesday": "01-24 00:00:00", "next fri": "01-19 00:00:00", "last monday": "01-15 00:00:00",
		"last wed": "01-10 00:00:00", "14:00": "01-17 14:00:00", "Mar 3": "03-03 00:00:00", "now - 30 minutes": "01-17 10:00:05",
	} {
		if got, err := datetime.Parse(phrase, wednesday); err != nil || datetime.Format(got, "%m-%d %T") != want {
			t.Errorf("%q gave %v, %v", phrase, got, err)
		}
	}
}

func TestNoZoneMakesAFormatGrowPastItsBound(t *testing.T) {
	if got := datetime.Format(time.Unix(0, 0).In(datetime.Zone(strings.Repeat("A", 1000))), "%Z"); got != "UTC" {
		t.Errorf("got %.100q", got)
	}
}

func FuzzAnyTextIsADateOrAnError(f *testing.F) {
	f.Add("2024-01-15T10:30:00.25+05:30 next fri %_10:z %3N")
	f.Fuzz(func(t *testing.T, text string) {
		when, _ := datetime.Parse(text, time.Unix(0, 0).In(datetime.Zone(text)))
		if got := datetime.Format(when, text); len(got) > 32*len(text) {
			t.Errorf("%q grew to %q", text, got)
		}
	})
}
