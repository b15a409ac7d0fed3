package overview

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
)

const (
	// inspectors bounds the sandboxes whose processes one search looks at side by side.
	inspectors = 8
	// inspectionTime is how long a list waits for one sandbox to tell its processes.
	inspectionTime = 2 * time.Second
)

// match is a sandbox that a query has found.
type match struct {
	card *fleet.Card
	key  Key
	// commands is what runs in it, if the search had to look.
	commands []broker.Command
}

// search returns the sandboxes that a query asks for, in no order. It looks at a sandbox's processes only if its card does not decide.
func (l Local) search(cards []fleet.Card, q Query) []match {
	const precision = 1000 // a job's start is worked out from its age, and so varies a little
	var (
		matches []match
		mu      sync.Mutex // guards matches
		wg      sync.WaitGroup
	)
	add := func(m match) {
		mu.Lock()
		defer mu.Unlock()
		matches = append(matches, m)
	}
	turns := make(chan struct{}, inspectors)
	for i := range cards {
		c := &cards[i]
		if q.ID != "" && q.ID != c.ID || q.Status != "" && q.Status != Busy && q.Status != c.Status {
			continue
		}
		key, missing := Key{c.CreatedAt.UnixMicro(), c.ID}, missingFromCard(q.Words, c)
		if len(missing) == 0 && q.Status != Busy {
			add(match{card: c, key: key})
		} else if c.Running != nil {
			turns <- struct{}{}
			wg.Go(func() {
				defer func() { <-turns }()
				commands := l.commands(c)
				if len(commands) == 0 || len(missingFromCommands(missing, commands)) > 0 {
					return
				}
				rank := key.Rank
				if q.Status == Busy {
					rank = commands[0].Rank() / precision
				}
				add(match{c, Key{rank, c.ID}, commands})
			})
		}
	}
	wg.Wait()
	return matches
}

func missingFromCard(words []string, c *fleet.Card) []string {
	if len(words) == 0 {
		return nil
	}
	texts := []string{c.ID, c.Name, c.Team, c.Template, c.Image, c.Status}
	for key, value := range c.Labels {
		texts = append(texts, key+"="+value)
	}
	return missingFrom(words, texts)
}

func missingFromCommands(words []string, commands []broker.Command) []string {
	var texts []string
	for _, c := range commands {
		texts = append(texts, c.Label)
	}
	return missingFrom(words, texts)
}

// missingFrom returns the words, which are in lower case, that none of the texts has.
func missingFrom(words, texts []string) []string {
	text := strings.ToLower(strings.Join(texts, " "))
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.Contains(text, word) })
}

// commands returns what runs in a sandbox. One that is overloaded, or has just been frozen, must not
// hold up the list. So if it does not answer in time, the result has only what its timeline knows.
func (l Local) commands(c *fleet.Card) []broker.Command {
	if c.Running == nil {
		return nil
	}
	inspector, answer := broker.Inspector{Broker: l.Broker, Sandbox: c.Running}, make(chan []broker.Command, 1)
	go func() { answer <- inspector.Commands() }()
	select {
	case commands := <-answer:
		return commands
	case <-time.After(inspectionTime):
		return inspector.RecordedCommands()
	}
}
