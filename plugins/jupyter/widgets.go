package main

import (
	"bytes"
	"slices"
)

// maxCaptures bounds the Output widgets that capture at once.
const maxCaptures = 64

// captures lists the Output widgets that capture a cell's outputs, innermost last.
// A reply has those outputs like any other, but a clear_output that a widget
// captures clears only that widget's.
type captures []capture

type capture struct{ widget, parent string }

// follow returns the widget that captures a message, or "". A widget captures
// from when its state's msg_id names a request, until that is emptied.
func (c *captures) follow(m message) string {
	if m.kind == "comm_msg" && bytes.Contains(m.content.Data, []byte(`"msg_id"`)) && stringMember(m.content.Data, "method") == "update" {
		widget := stringMember(m.content.Data, "comm_id")
		*c = slices.DeleteFunc(*c, func(old capture) bool { return old.widget == widget })
		if parent := stringMember(m.content.Data, "msg_id"); parent != "" && len(*c) < maxCaptures {
			*c = append(*c, capture{widget, parent})
		}
	}
	for _, open := range slices.Backward(*c) {
		if open.parent == m.parent {
			return open.widget
		}
	}
	return ""
}
