package link

import "github.com/sandhost/sandhost/runtimes"

// HasTerminal reports whether a process that [Client.TakeProcess] has yet to give back runs on a terminal.
func (c *Client) HasTerminal(id runtimes.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range c.untaken {
		if p, ok := object.(*Process); ok && p.ID() == id {
			return p.terminal
		}
	}
	return false
}
