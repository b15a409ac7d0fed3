package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// A client that asks for a stream gets each of the cell's messages as an event, before the collector
// joins, replaces or bounds them. Late outputs are only in the result.

func (c *collector) streaming() bool { return !c.late && c.task.Streaming() }

// show sends an output, which may be nil, and returns it.
func (c *collector) show(out *output) *output {
	if out == nil {
		return nil
	}
	return c.showAs(out.Type, out)
}

// showAs is [collector.show] under another output_type.
func (c *collector) showAs(kind string, out *output) *output {
	if out == nil {
		return nil
	}
	if c.activity.addOutput(out); c.streaming() {
		shown := *out
		shown.Type, shown.DisplayID = kind, out.displayID
		if long, isCut := out.Evalue.(pdk.Text); isCut {
			shown.Evalue = long.Cut(0)
		}
		c.task.Output(&shown)
	}
	return out
}

// showText takes the chunk's text too, if that is small.
func (c *collector) showText(chunk content, text string) {
	if chunk.Log != "" {
		c.activity.addLarge(chunk)
	}
	if c.activity.add(text); !c.streaming() {
		return
	}
	out := streamOutput(chunk.streamName(c.task), text)
	if chunk.Log != "" {
		out.Text = new(chunk.member("text", abi.AsText))
	}
	c.show(out)
}

func (c *collector) showClear(wait bool) {
	if c.streaming() {
		c.task.Output(struct {
			Type string `json:"output_type"`
			Wait bool   `json:"wait"`
		}{"clear_output", wait})
	}
}
