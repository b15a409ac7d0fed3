package egress

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"
)

// The values of [Refusal.Reason].
const (
	reasonMode    = "no_network"
	reasonAllow   = "not_allowed"
	reasonDenied  = "denied"
	reasonPrivate = "private"
	reasonName    = "wrong_name"
	reasonTrust   = "untrusted"
	reasonLimit   = "limit"
	reasonOther   = "other"
	// reasonUnreachable is for what the policy allowed, and the network did not deliver.
	reasonUnreachable = "unreachable"
)

var reasons = []string{reasonMode, reasonAllow, reasonDenied, reasonPrivate, reasonName, reasonTrust, reasonLimit, reasonOther, reasonUnreachable}

// A Refusal says why a sandbox did not reach a host.
type Refusal struct {
	// Time is that of the latest attempt, and Count the number of attempts.
	Time  time.Time `json:"time"`
	Count int       `json:"count"`
	Host  string    `json:"host"`
	// Port is zero for a lookup.
	Port    uint16 `json:"port,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Setting is the one that would allow it, if any would.
	Setting string `json:"setting,omitempty"`

	reportedAt time.Time
}

// A journal holds a gate's latest refusals.
type journal struct {
	mu              sync.Mutex
	refusals        []Refusal // oldest first
	logged, audited quota
}

// A quota counts the lines that a log has got within a minute.
type quota struct {
	since         time.Time
	used, dropped int
}

// write logs a refusal unless the quota is used up. The next line that is written says how many were not.
func (q *quota) write(limit int, log *slog.Logger, message, sandbox string, r Refusal) {
	if r.Time.Sub(q.since) >= time.Minute {
		q.since, q.used = r.Time, 0
	}
	if q.used >= limit {
		q.dropped++
		return
	}
	details := []any{"sandbox", sandbox, "host", r.Host, "port", r.Port, "reason", r.Reason, "detail", r.Message, "count", r.Count}
	if q.dropped > 0 {
		details = append(details, "left_out", q.dropped)
	}
	q.used, q.dropped = q.used+1, 0
	log.Info(message, details...)
}

// note records why t was not reached, if err is a [failure] that says so, and returns err.
func (g *Gate) note(t target, err error) error {
	known, ok := errors.AsType[*failure](err)
	if !ok || known.reason == "" {
		return err
	}
	g.proxy.refused[known.reason].Add(1)
	r := Refusal{Host: t.host(), Port: t.port, Reason: known.reason, Message: printable(known.text), Setting: known.setting}
	if g.OnRefusal != nil {
		g.OnRefusal(r)
	}
	j := &g.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if i := slices.IndexFunc(j.refusals, func(old Refusal) bool { return old.Host == r.Host && old.Port == r.Port && old.Message == r.Message }); i >= 0 {
		r = j.refusals[i]
		j.refusals = slices.Delete(j.refusals, i, i+1)
	} else if len(j.refusals) == maxRefusals {
		j.refusals = slices.Delete(j.refusals, 0, 1)
	}
	r.Time, r.Count = time.Now(), r.Count+1
	if r.Reason != reasonUnreachable && r.Time.Sub(r.reportedAt) >= time.Minute {
		r.reportedAt = r.Time
		j.logged.write(maxLogged, g.proxy.log, "a connection was refused", g.id, r)
		if g.proxy.audit != nil {
			j.audited.write(maxAudited, g.proxy.audit, "refusal", g.id, r)
		}
	}
	j.refusals = append(j.refusals, r)
	return err
}

// Refusals returns the latest refusals, newest first.
func (g *Gate) Refusals() []Refusal {
	g.journal.mu.Lock()
	defer g.journal.mu.Unlock()
	list := []Refusal{}
	for _, r := range slices.Backward(g.journal.refusals) {
		r.Time = r.Time.UTC().Truncate(time.Microsecond)
		list = append(list, r)
	}
	return list
}

// Refused counts the refusals of all gates, by their reason.
func (p *Proxy) Refused() map[string]uint64 {
	counts := map[string]uint64{}
	for reason, count := range p.refused {
		counts[reason] = count.Load()
	}
	return counts
}

// refusal returns a failure that [Gate.note] records.
func refusal(reason, setting, format string, args ...any) error {
	e := failed(http.StatusForbidden, format, args...)
	e.reason, e.setting = reason, setting
	return e
}
