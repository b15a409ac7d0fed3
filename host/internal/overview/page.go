package overview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/fleet"
)

// Key is a place in the list, which has the greatest first.
type Key struct {
	// Rank is the time of creation, or with [Busy] the rank of the sandbox's first command.
	Rank int64  `json:"rank"`
	ID   string `json:"id"`
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Rank, other.Rank), strings.Compare(k.ID, other.ID))
}

// Cursor says where a page is: just below a key in the list, or with Up just above it. So a page
// stays where it is while sandboxes come and go. The zero value is the first page, and Up with no key the last.
type Cursor struct {
	Key Key  `json:"key"`
	Up  bool `json:"up"`
}

const firstPage, lastPage = "first", "last"

// ParseCursor reads a cursor that a [Page] has given. The empty text is the first page.
func ParseCursor(text string) (Cursor, error) {
	if text == "" || text == firstPage || text == lastPage {
		return Cursor{Up: text == lastPage}, nil
	}
	if parts := strings.SplitN(text, "_", 3); len(parts) == 3 && (parts[0] == "before" || parts[0] == "after") && parts[2] != "" {
		if rank, err := strconv.ParseInt(parts[1], 10, 64); err == nil {
			return Cursor{Key{rank, parts[2]}, parts[0] == "before"}, nil
		}
	}
	return Cursor{}, errors.New(`must be the "next", "previous" or "last" of an earlier reply`)
}

// admits reports whether a key is on the cursor's side.
func (c Cursor) admits(k Key) bool {
	if c.Up {
		return c.Key == Key{} || k.compare(c.Key) > 0
	}
	return c.Key == Key{} || k.compare(c.Key) < 0
}

// hasAbove reports whether a key comes before the cursor in the list.
func (c Cursor) hasAbove(k Key) bool { return c.admits(k) == c.Up }

func (c Cursor) nearestFirst(a, b Key) int {
	if c.Up {
		return a.compare(b)
	}
	return b.compare(a)
}

// Page is a part of the list of all replicas.
type Page struct {
	Sandboxes []Row `json:"sandboxes"`
	// Default is the caller's default sandbox on this server. It is only on the first page, and in none of the counts.
	Default *Row `json:"default,omitempty"`
	// DefaultStatus is that sandbox's status, on every page and whatever is searched for.
	DefaultStatus string `json:"default_status,omitempty"`
	// Total counts all that the caller sees, Counts the same by status, and Offset the matches before this page.
	Total   int            `json:"total"`
	Counts  map[string]int `json:"counts"`
	Matched int            `json:"matched"`
	Offset  int            `json:"offset"`
	// The cursors are empty where there is no such page.
	Next     string `json:"next,omitempty"`
	Previous string `json:"previous,omitempty"`
	Last     string `json:"last,omitempty"`
	// Unreachable has the replicas whose sandboxes are left out, of the counts too.
	Unreachable []fleet.Unreachable `json:"unreachable"`
	Now         int64               `json:"now"`
}

// Others asks the other replicas for their parts.
type Others func(context.Context, Query) ([]Part, []fleet.Unreachable)

// Page answers a query for all replicas.
func (l Local) Page(ctx context.Context, q Query, others Others) Page {
	var (
		parts  []Part
		missed []fleet.Unreachable
		wg     sync.WaitGroup
	)
	_, confined := q.Caller.SandboxID() // its requests are served where its sandbox is
	if !confined {
		wg.Go(func() { parts, missed = others(ctx, q) })
	}
	own := l.part(ctx, q, !confined)
	wg.Wait()
	page := merge(q, append(parts, own))
	page.DefaultStatus = own.pinnedStatus
	page.Default, page.Unreachable, page.Now = own.pinned, append([]fleet.Unreachable{}, missed...), time.Now().UnixMilli()
	return page
}

func merge(q Query, parts []Part) Page {
	page := Page{Sandboxes: []Row{}, Counts: map[string]int{"running": 0, fleet.StatusPaused: 0, "stopped": 0}}
	var rows []Placed
	for _, part := range parts {
		rows, page.Matched, page.Offset = append(rows, part.Rows...), page.Matched+part.Matched, page.Offset+part.Above
		for status, count := range part.Counts {
			page.Total, page.Counts[status] = page.Total+count, page.Counts[status]+count
		}
	}
	size := q.Limit
	if q.Cursor == (Cursor{Up: true}) && page.Matched > 0 { // the last page starts where paging from the first would have it
		size = (page.Matched-1)%q.Limit + 1
	}
	slices.SortFunc(rows, func(a, b Placed) int { return q.Cursor.nearestFirst(a.Key, b.Key) })
	if rows = rows[:min(len(rows), size)]; q.Cursor.Up {
		slices.Reverse(rows)
		page.Offset -= len(rows)
	}
	for _, placed := range rows {
		page.Sandboxes = append(page.Sandboxes, placed.Row)
	}
	cursor := func(side string, p Placed) string { return fmt.Sprintf("%s_%d_%s", side, p.Key.Rank, p.Key.ID) }
	switch {
	case page.Offset == 0:
	case page.Offset <= q.Limit:
		page.Previous = firstPage
	case len(rows) == 0: // all that were here have gone
		page.Previous = lastPage
	default:
		page.Previous = cursor("before", rows[0])
	}
	if page.Offset+len(rows) < page.Matched {
		if page.Next, page.Last = firstPage, lastPage; len(rows) > 0 {
			page.Next = cursor("after", rows[len(rows)-1])
		}
	}
	return page
}
