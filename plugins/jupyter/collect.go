package main

import (
	"fmt"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// maxOutputs bounds the outputs of one execute, once chunks are joined.
	maxOutputs = 1000
	// maxEndings is how many errors and small results are kept past the limits,
	// since they say how the cell ended.
	maxEndings = 4
)

// spool is a log of the task's, made when it is first needed. It takes the text
// that many small messages add up to. It closes with the task, however that
// ends, so subscriptions wait on it too.
type spool struct {
	task *pdk.Task
	log  abi.Handle
}

func (s *spool) handle() (abi.Handle, error) {
	if s.log != "" {
		return s.log, nil
	}
	log, err := pdk.Do(s.task, abi.LogCreate, abi.HandleArgs{})
	s.log = log.Handle
	return s.log, err
}

// afterTask starts a subscription's handler when the task has ended.
func (s *spool) afterTask(args abi.SubscribeArgs, state any) (abi.Handle, error) {
	log, err := s.handle()
	if err != nil {
		return "", err
	}
	args.For = []abi.Condition{{When: abi.WhenClosed, Handle: log}}
	return s.task.Subscribe(args, state)
}

// put returns a part for text, which stays in the guest if the host will not take it.
func (s *spool) put(text []byte) abi.Part {
	if handle, err := s.handle(); err == nil {
		if log, _, err := pdk.Exchange(s.task, abi.LogAppend, abi.HandleArgs{Handle: handle}, text); err == nil {
			return abi.Part{Log: handle, From: log.End - int64(len(text)), To: log.End}
		}
	}
	return abi.Part{Text: string(text)}
}

// collector turns a kernel's messages into a bounded list of outputs.
type collector struct {
	*spool
	// late says that the messages are of earlier executes, which each output names.
	late bool
	// activity is nil but for the outputs of a client's own cell.
	activity *activity

	outputs []*output
	size    int
	// full keeps later text out once some is missing, so that there is no silent gap.
	full    bool
	endings int
	// clearing holds the areas whose outputs go when their next one comes.
	clearing []area
	// cleared holds the ids of displays that were removed, whose updates show nowhere.
	cleared []string

	omitted, omittedSize int
	// overflowed says that the kernel had to drop messages, or was about to.
	overflowed bool
}

// area is what one clear_output clears: an execute's outputs, or only those that a widget captured.
type area struct{ parent, widget string }

func (m message) area() area { return area{m.parent, m.widget} }

func (c *collector) add(m message) {
	if !c.late {
		m.parent = ""
	}
	switch m.kind {
	case "clear_output":
		var request struct{ Wait bool }
		m.content.decode(c.task, &request)
		m.content.release(c.task)
		c.showClear(request.Wait)
		if !request.Wait || len(c.clearing) >= maxOutputs {
			c.clear(m.area())
		} else if !slices.Contains(c.clearing, m.area()) {
			c.clearing = append(c.clearing, m.area())
		}
		return
	case "comm_close":
		// A widget that is closed, as tqdm's leave=False does, vanishes.
		if id := stringMember(m.content.Data, "comm_id"); id != "" {
			c.remove(func(out *output) bool { return out.displayID == id })
		}
		m.content.release(c.task)
		return
	case "stream", "execute_result", "display_data", "error":
		if slices.Contains(c.clearing, m.area()) {
			c.clear(m.area())
		}
	case "update_display_data":
	default:
		m.content.release(c.task)
		return
	}
	switch {
	case m.content.Dropped:
		c.full = c.full || m.kind == "stream"
		c.omit(m.content.Size)
		c.show(streamOutput(stderr, fmt.Sprintf("[a message of %d bytes is left out, as it is over 32 MiB]\n", m.content.Size)))
	case m.kind == "stream":
		text := m.content.smallText(c.task)
		c.showText(m.content, text)
		c.addText(m, text)
	case m.kind == "error":
		c.addOutput(m, c.show(errorOutput(c.task, m.content)))
	case m.kind == "update_display_data":
		c.update(m, c.showAs(m.kind, richOutput(c.task, "display_data", m.content)))
	default:
		c.addOutput(m, c.show(richOutput(c.task, m.kind, m.content)))
	}
}

func (c *collector) omit(size int) { c.omitted, c.omittedSize = c.omitted+1, c.omittedSize+size }

func (c *collector) release(out *output) {
	for _, log := range out.logs {
		_ = c.task.Close(log) // at worst it goes with the task
	}
}

func (c *collector) clear(a area) {
	c.clearing = slices.DeleteFunc(c.clearing, func(other area) bool { return other == a })
	c.remove(func(out *output) bool { return out.MsgID == a.parent && (a.widget == "" || out.widget == a.widget) })
}

// remove drops outputs, and joins the chunks of a stream that thereby become neighbours.
func (c *collector) remove(unwanted func(*output) bool) {
	kept := c.outputs[:0]
	for _, out := range c.outputs {
		switch {
		case unwanted(out):
			c.release(out)
			c.size, c.full = c.size-out.size, false
			if out.displayID != "" {
				c.cleared = append(c.cleared[max(0, len(c.cleared)-maxOutputs+1):], out.displayID)
			}
		case len(kept) > 0 && kept[len(kept)-1].continuedBy(out.Name, area{out.MsgID, out.widget}):
			c.join(kept[len(kept)-1], out)
		default:
			kept = append(kept, out)
		}
	}
	clear(c.outputs[len(kept):])
	c.outputs = kept
}

// join appends the text of next to out.
func (c *collector) join(out, next *output) {
	if len(next.Text.Parts) > 0 || len(out.tail) > abi.InlineFrame {
		c.settle(out)
	}
	out.Text.Parts, out.tail = append(out.Text.Parts, next.Text.Parts...), append(out.tail, next.tail...)
	out.logs, out.size = append(out.logs, next.logs...), out.size+next.size
}

// continuedBy reports whether a chunk of the named stream belongs at the end of the output.
func (o *output) continuedBy(name string, a area) bool {
	return name != "" && o.Name == name && o.MsgID == a.parent && o.widget == a.widget
}

func (c *collector) addOutput(m message, out *output) {
	if out == nil {
		c.omit(m.content.Size)
		return
	}
	if c.size+out.size > settings.MaxOutput || len(c.outputs) >= maxOutputs {
		ending := out.Type == "error" || out.Type == "execute_result" && out.size <= abi.InlineFrame
		if !ending || c.endings == maxEndings {
			c.release(out)
			c.omit(out.size)
			return
		}
		c.endings++
	}
	out.MsgID, out.widget = m.parent, m.widget
	c.outputs, c.size = append(c.outputs, out), c.size+out.size
}

// update replaces a display. One that an earlier reply carried is shown anew.
func (c *collector) update(m message, out *output) {
	shows := func(old *output) bool {
		return out != nil && out.displayID != "" && old.displayID == out.displayID && old.MsgID == m.parent
	}
	i := slices.IndexFunc(c.outputs, shows)
	if i < 0 && out != nil && slices.Contains(c.cleared, out.displayID) {
		c.release(out)
		return
	}
	if i < 0 || c.size-c.outputs[i].size+out.size > settings.MaxOutput {
		c.addOutput(m, out)
		return
	}
	for _, old := range c.outputs[i:] {
		if shows(old) {
			c.release(old)
			c.size += out.size - old.size
			old.Data, old.Metadata, old.size, old.logs = out.Data, out.Metadata, out.size, out.logs
		}
	}
}

// addText takes the message's text too, if that is small.
func (c *collector) addText(m message, text string) {
	chunk := m.content
	var out *output
	if !c.full {
		out = c.stream(chunk.streamName(c.task), m.area())
	}
	if out == nil {
		c.full = true
		c.omit(chunk.Size)
		chunk.release(c.task)
		return
	}
	size := chunk.Size
	switch room := settings.MaxOutput - c.size; {
	case size > room:
		head := chunk.textHead(c.task, max(room, 0))
		out.tail, size, c.full = append(out.tail, head...), len(head), true
		c.omit(chunk.Size - size)
		chunk.release(c.task)
	case chunk.Log != "":
		c.settle(out)
		out.Text.Parts = append(out.Text.Parts, chunk.member("text", abi.AsText).Parts...)
		out.logs = append(out.logs, chunk.Log)
	default:
		out.tail = append(out.tail, text...)
	}
	out.size, c.size = out.size+size, c.size+size
	if len(out.tail) > abi.InlineFrame {
		c.settle(out)
	}
}

// stream returns the output that a chunk joins, or nil if there is no room for another.
func (c *collector) stream(name string, a area) *output {
	if n := len(c.outputs); n > 0 && c.outputs[n-1].continuedBy(name, a) {
		return c.outputs[n-1]
	}
	if len(c.outputs) >= maxOutputs {
		return nil
	}
	out := &output{Type: "stream", Name: name, Text: &pdk.Text{}, MsgID: a.parent, widget: a.widget}
	c.outputs = append(c.outputs, out)
	return out
}

// settle moves an output's tail into its parts.
func (c *collector) settle(out *output) {
	const worthSpooling = 1 << 10
	if len(out.tail) >= worthSpooling {
		out.Text.Parts = append(out.Text.Parts, c.put(out.tail))
	} else if len(out.tail) > 0 {
		out.Text.Parts = append(out.Text.Parts, abi.Part{Text: string(out.tail)})
	}
	out.tail = nil
}

// finish returns the outputs. If some are missing, the last one and a hint say so.
func (c *collector) finish() []*output {
	outputs := make([]*output, 0, len(c.outputs)+1)
	for _, out := range c.outputs {
		c.settle(out)
		outputs = append(outputs, out)
	}
	if c.omitted > 0 {
		note := fmt.Sprintf("%d bytes of output in %d messages were left out: an execute returns at most %d outputs and %d bytes "+
			"(plugins.jupyter.config.max_output), and no message over 32 MiB", c.omittedSize, c.omitted, maxOutputs, settings.MaxOutput)
		outputs = append(outputs, streamOutput(stderr, "["+note+"]\n"))
		c.task.AddHint(note + ".")
	}
	if c.overflowed {
		const note = "Late output filled its queue of 32 MiB, so some of its end may be missing"
		outputs = append(outputs, streamOutput(stderr, "["+note+"]\n"))
		c.task.AddHint(note + ".")
	}
	return outputs
}
