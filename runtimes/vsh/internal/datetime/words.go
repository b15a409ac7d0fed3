package datetime

import (
	"slices"
	"strings"
	"time"
)

// unitOf returns which of months, days and seconds a unit counts, and how many. That is 0 for no unit.
func unitOf(word string) (slot, size int) {
	switch strings.TrimSuffix(word, "s") {
	case "year":
		return 0, 12
	case "month":
		return 0, 1
	case "fortnight":
		return 1, 14
	case "week":
		return 1, 7
	case "day":
		return 1, 1
	case "hour":
		return 2, 3600
	case "minute", "min":
		return 2, 60
	case "second", "sec":
		return 2, 1
	}
	return 0, 0
}

func isUnit(word string) bool {
	_, size := unitOf(word)
	return size > 0
}

func ordinalOf(word string) (int, bool) {
	if word == "next" {
		return 1, true
	}
	i := slices.Index(strings.Fields("last this first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"), word)
	return i - 1, i >= 0
}

// monthOf returns 0 for no month.
func monthOf(word string) int {
	for month := time.January; month <= time.December; month++ {
		if name := strings.ToLower(month.String()); word == name || word == name[:3] || word == "sept" && month == time.September {
			return int(month)
		}
	}
	return 0
}

// weekdayOf returns -1 for no day.
func weekdayOf(word string) int {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(word) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), word) {
			return int(day)
		}
	}
	return -1
}

func zoneOf(word string) (minutes int, ok bool) {
	hours, ok := map[string]float64{
		"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "ist": 5.5, "sgt": 8, "jst": 9, "kst": 9,
		"nzst": 12, "nzdt": 13, "ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10,
	}[word]
	return int(hours * 60), ok
}
