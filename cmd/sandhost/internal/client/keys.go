package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
)

type keyInfo struct {
	ID        string    `json:"id"`
	Team      string    `json:"team"`
	Name      string    `json:"name"`
	Key       string    `json:"key"`
	CreatedAt time.Time `json:"created_at"`
}

// ids gives the key itself, which a script could not have later.
func (k keyInfo) ids() []string { return []string{k.Key} }

func (k keyInfo) table() string {
	return sheet([][]string{{"ID", k.ID}, {"Team", k.Team}, {"Name", k.Name}, {"Key", k.Key}}) + "Keep the key now: the server cannot show it again.\n"
}

type keyList struct {
	Keys []keyInfo `json:"keys"`
}

func (l keyList) ids() (ids []string) {
	for _, k := range l.Keys {
		ids = append(ids, k.ID)
	}
	return ids
}

func (l keyList) table() string {
	rows := [][]string{{"ID", "TEAM", "NAME", "CREATED"}}
	for _, k := range l.Keys {
		rows = append(rows, []string{k.ID, k.Team, k.Name, moment(k.CreatedAt)})
	}
	return table(rows)
}

// CreateKey makes a key for a team.
func (f Fleet) CreateKey(ctx context.Context, team, name string) error {
	return f.manage(ctx, http.MethodPost, "/v1/keys", nil, map[string]string{"team": team, "name": name}, &keyInfo{})
}

// ListKeys lists a team's keys, or with "" all.
func (f Fleet) ListKeys(ctx context.Context, team string) error {
	query := url.Values{}
	if team != "" {
		query.Set("team", team)
	}
	return f.manage(ctx, http.MethodGet, "/v1/keys", query, nil, &keyList{})
}

// RevokeKey revokes the key with an id.
func (f Fleet) RevokeKey(ctx context.Context, id string) error {
	if strings.HasPrefix(id, "shk_") { // which must not go into a URL
		return errors.New(`give the key's id, not the key; "sandhost key list" shows the ids, and GET /auth with the key names its own`)
	}
	return f.manageOne(ctx, http.MethodDelete, "keys", id, "", nil, &confirmation{"Revoked " + id})
}
