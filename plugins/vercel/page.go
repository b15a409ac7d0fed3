package main

import (
	"fmt"
	"slices"
	"strings"
)

type listInput struct {
	Name       string `json:"name"`
	NamePrefix string `json:"namePrefix"`
	Tag        string `json:"tags"`
	SortBy     string `json:"sortBy"`
	SortOrder  string `json:"sortOrder"`
	Limit      int    `json:"limit"`
	Cursor     string `json:"cursor"`
}

type pagination struct {
	Count int     `json:"count"`
	Next  *string `json:"next"`
}

// page returns the part of a list that follows the cursor. That is the key of
// the last item given, so a client may delete items while it pages through them.
func page[T any](field string, items []T, in listInput, key func(T) string) map[string]any {
	order := -1
	if in.SortOrder == "asc" {
		order = 1
	}
	items = slices.DeleteFunc(append([]T{}, items...), func(item T) bool {
		return in.Cursor != "" && order*strings.Compare(key(item), in.Cursor) <= 0
	})
	slices.SortFunc(items, func(a, b T) int { return order * strings.Compare(key(a), key(b)) })
	var next *string
	if in.Limit > 0 && len(items) > in.Limit {
		items, next = items[:in.Limit], new(key(items[in.Limit-1]))
	}
	return map[string]any{field: items, "pagination": pagination{len(items), next}}
}

func timeKey(at int64, id string) string { return fmt.Sprintf("%015d-%s", at, id) }
