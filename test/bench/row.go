package main

import (
	"fmt"
	"time"
)

// row is one comparison, with the figure that it is to reach.
type row struct {
	work, ours, beside, result, goal string
	missed                           bool
}

func (r row) print() {
	if r.missed {
		r.goal += " (**missed**)"
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", r.work, r.ours, r.beside, r.result, r.goal)
}

// compared is a row for our time and a peer's, with no goal.
func compared(work string, ours time.Duration, peer string, theirs time.Duration) row {
	return row{work: work, ours: timeText(ours), beside: peer + ": " + timeText(theirs), result: fmt.Sprintf("%.2f×", ratio(ours, theirs))}
}

// atMost is a row whose goal is to take no more than limit times the peer's time.
func atMost(limit float64, work string, ours time.Duration, peer string, theirs time.Duration) row {
	r := compared(work, ours, peer, theirs)
	r.goal, r.missed = fmt.Sprintf("at most %g×", limit), ratio(ours, theirs) > limit
	return r
}

// faster is a row whose goal is to be factor times as fast as the peer.
func faster(factor float64, work string, ours time.Duration, peer string, theirs time.Duration) row {
	r := compared(work, ours, peer, theirs)
	r.result = fmt.Sprintf("%.1f× as fast", ratio(theirs, ours))
	r.goal, r.missed = fmt.Sprintf("%g× as fast", factor), ratio(theirs, ours) < factor
	return r
}

// skipped is a row for work that could not be measured.
func skipped(work, why string) row { return row{work: work, result: "not measured: " + why} }

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func timeText(d time.Duration) string {
	switch ms := d.Seconds() * 1e3; {
	case ms < 1:
		return fmt.Sprintf("%.0f µs", ms*1e3)
	case ms < 10:
		return fmt.Sprintf("%.2f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	default:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
}
