package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type pageInput struct {
	Limit int `json:"limit"`
	// Next is the key of the last item given, so a client may delete items while it pages through them.
	Next  string `json:"nextToken"`
	Order string `json:"order"`
}

func pageKey(at int64, id string) string { return fmt.Sprintf("%015d-%s", at, id) }

// replyPage answers with one page of items, newest first unless the client says otherwise.
func replyPage[T any](t *pdk.Task, in pageInput, items []T, key func(T) string, view func(T) map[string]any) error {
	if at, _, _ := strings.Cut(in.Next, "-"); in.Next != "" {
		if _, err := strconv.ParseUint(at, 10, 64); err != nil {
			return badRequest("nextToken is not one that this server has given")
		}
	}
	order := -1
	if in.Order == "asc" {
		order = 1
	}
	items = slices.DeleteFunc(items, func(item T) bool { return in.Next != "" && order*strings.Compare(key(item), in.Next) <= 0 })
	slices.SortFunc(items, func(a, b T) int { return order * strings.Compare(key(a), key(b)) })
	headers := map[string]string{"Content-Type": "application/json"}
	if in.Limit > 0 && len(items) > in.Limit {
		items, headers["X-Next-Token"] = items[:in.Limit], key(items[in.Limit-1])
	}
	views := make([]map[string]any, len(items))
	for i, item := range items {
		views[i] = view(item)
	}
	body, err := json.Marshal(views)
	if err == nil {
		err = t.ReplyBytes(abi.ReplyArgs{Headers: headers}, body)
	}
	return err
}

type sandboxQuery struct {
	pageInput
	Metadata     string `json:"metadata"`
	State        string `json:"state"`
	Template     string `json:"template"`
	StartedAfter string `json:"startedAfter"`
}

// metadataFilter reads a query string whose keys and values the SDKs have escaped twice.
func metadataFilter(query string) (map[string]string, error) {
	values, err := url.ParseQuery(query)
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	filter := map[string]string{}
	for key := range values {
		filter[unescape(key)] = unescape(values.Get(key))
	}
	return filter, err
}

// filter returns what tells the sandboxes that the query asks for.
func (q sandboxQuery) filter() (func(e2bSandbox) bool, error) {
	metadata, err := metadataFilter(q.Metadata)
	if err != nil {
		return nil, badRequest("metadata: %v", err)
	}
	var after time.Time
	if q.StartedAfter != "" {
		if after, err = time.Parse(time.RFC3339, q.StartedAfter); err != nil {
			return nil, badRequest("startedAfter: %v", err)
		}
	}
	return func(b e2bSandbox) bool {
		for key, want := range metadata {
			if got, has := b.record.Metadata[key]; !has || got != want {
				return false
			}
		}
		return (q.State == "" || strings.Contains(q.State, b.state())) && (q.Template == "" || q.Template == b.record.Template) && b.CreatedAt >= after.UnixMilli()
	}, nil
}

func listSandboxes(t *pdk.Task, q sandboxQuery) (any, error) {
	wanted, err := q.filter()
	if err != nil {
		return nil, err
	}
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	all, err := t.ListSandboxes(recordLabel)
	if err != nil {
		return nil, err
	}
	var sandboxes []e2bSandbox
	for _, named := range all {
		if b, ok := asE2BSandbox(named); ok && wanted(b) {
			sandboxes = append(sandboxes, b)
		}
	}
	return nil, replyPage(t, q.pageInput, sandboxes, func(b e2bSandbox) string { return pageKey(b.CreatedAt, b.ID) }, func(b e2bSandbox) map[string]any { return b.listed(server) })
}

// listRunningSandboxes is the older route, which has no pages.
func listRunningSandboxes(t *pdk.Task, q sandboxQuery) (any, error) {
	q.State = "running"
	return listSandboxes(t, q)
}
