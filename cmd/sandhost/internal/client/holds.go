package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
)

type holdList struct {
	Holds []struct {
		abi.FilterRequest
		ID        string        `json:"id"`
		Reason    string        `json:"reason"`
		Caller    abi.Principal `json:"caller"`
		ExpiresAt time.Time     `json:"expires_at"`
	} `json:"holds"`
	Unreachable []struct {
		Replica int `json:"replica"`
	} `json:"unreachable"`
}

func (l holdList) ids() (ids []string) {
	for _, h := range l.Holds {
		ids = append(ids, h.ID)
	}
	return ids
}

// table shows each text whole and in quotes, so that no control character can hide a part of it from the operator.
func (l holdList) table() string {
	var sheets []string
	for _, h := range l.Holds {
		caller := h.Caller.Subject
		if h.Caller.Team != "" {
			caller += " of the team " + h.Caller.Team
		}
		sheets = append(sheets, sheet([][]string{
			{"ID", h.ID}, {"Sandbox", h.Sandbox}, {"Caller", caller}, {"Request", cmp.Or(h.Name, h.Plugin) + " (" + string(h.Via) + ")"},
			{"Reason", h.Reason}, {"Expires", moment(h.ExpiresAt)},
		})+quotedTexts(h.FilterRequest))
	}
	for _, missed := range l.Unreachable {
		sheets = append(sheets, fmt.Sprintf("Replica %d did not answer.\n", missed.Replica))
	}
	return cmp.Or(strings.Join(sheets, "\n"), "Nothing is held.\n")
}

func quotedTexts(r abi.FilterRequest) string {
	var out strings.Builder
	for _, t := range r.Texts {
		for line := range strings.SplitSeq(t.Text, "\n") {
			out.WriteString("  " + strconv.Quote(line) + "\n")
		}
	}
	// The user, the directory and the environment decide what a text does.
	var fields map[string]json.RawMessage
	if json.Unmarshal(r.Input, &fields) != nil && r.Input != nil {
		fields = map[string]json.RawMessage{"input": r.Input}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.ContainsFunc(r.Texts, func(t abi.RunText) bool { return t.Field == name }) {
			quoted := strconv.Quote(name + ": " + string(fields[name]))
			out.WriteString("  with " + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "\n")
		}
	}
	return out.String()
}

// ListHolds lists the requests that wait for an operator.
func (f Fleet) ListHolds(ctx context.Context) error {
	return f.manage(ctx, http.MethodGet, "/v1/holds", nil, nil, &holdList{})
}

// ApproveHold lets a held request go on.
func (f Fleet) ApproveHold(ctx context.Context, id string) error {
	return f.manageOne(ctx, http.MethodPost, "holds", id, "/approve", nil, &confirmation{"Approved " + id})
}

// RejectHold refuses a held request. The reason may be empty.
func (f Fleet) RejectHold(ctx context.Context, id, reason string) error {
	return f.manageOne(ctx, http.MethodPost, "holds", id, "/reject", map[string]string{"reason": reason}, &confirmation{"Rejected " + id})
}
