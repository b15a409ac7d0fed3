package main

import (
	"bytes"
	"encoding/json"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// maxDecoded is the largest content that is brought into the guest whole.
	maxDecoded = 1 << 20
	// maxHead is the most that is kept of a chunk of text that does not fit.
	maxHead = 256 << 10
	// maxPeek is how far past a key its value is looked for.
	maxPeek = 512
)

// content is a message's JSON object: in Data if it is small, else in a log.
type content pdk.Frame

func (c content) release(t *pdk.Task) {
	if c.Log != "" {
		_ = t.Close(c.Log) // at worst it goes with the task
	}
}

// head returns up to size bytes from the start.
func (c content) head(t *pdk.Task, size int) []byte {
	if c.Log == "" {
		return c.Data[:min(size, len(c.Data))]
	}
	data, _ := t.ReadLog(c.Log, 0, int64(size)) // what cannot be read counts as malformed
	return data
}

// decode reports whether the content is small enough, and fits v.
func (c content) decode(t *pdk.Task, v any) bool {
	return c.Size <= maxDecoded && json.Unmarshal(c.head(t, c.Size), v) == nil
}

// decodeQuickly is [content.decode] for what every cell has. It is quick only if
// v has a field for each of the content's members.
func decodeQuickly[T any](t *pdk.Task, c content, v *T) bool {
	return c.Size <= maxDecoded && pdk.Unmarshal(c.head(t, c.Size), v) == nil
}

// peek returns the bytes from the last key of that name on, or nil.
func (c content) peek(t *pdk.Task, name string) []byte {
	key := `"` + name + `":`
	found, err := pdk.Do(t, abi.LogFind, abi.FindArgs{Log: c.Log, Any: []string{key}, Last: true})
	if err != nil || found.Index < 0 {
		return nil
	}
	data, _ := t.ReadLog(c.Log, found.Offset, found.Offset+maxPeek) // as if the key were absent
	return data
}

// member has the host splice in one member of a large content.
func (c content) member(name string, as abi.Encoding) pdk.Text {
	return pdk.Text{Parts: []abi.Part{{Log: c.Log, To: int64(c.Size), Field: name}}, As: as}
}

// streamName says which stream a chunk of text belongs to.
func (c content) streamName(t *pdk.Task) string {
	data := c.Data
	if c.Log != "" {
		data = c.peek(t, "name")
	}
	if stringMember(data, "name") == stderr {
		return stderr
	}
	return stdout
}

// smallText returns the text of a chunk that is in the guest, and "" for one in a log.
func (c content) smallText(t *pdk.Task) string {
	var small struct {
		Text string `json:"text"`
	}
	if c.Log == "" {
		c.decode(t, &small)
	}
	return small.Text
}

// textHead returns the text that lies within a chunk's first size bytes.
func (c content) textHead(t *pdk.Task, size int) string {
	encoded := bytes.ToValidUTF8(afterKey(c.head(t, min(size, maxHead)), "text"), nil)
	// The cut may fall inside an escape, which is at most this long.
	const longestEscape = len(`\u0000`)
	for end := len(encoded); end > max(0, len(encoded)-longestEscape); end-- {
		var text string
		if json.Unmarshal(append(encoded[:end:end], '"'), &text) == nil {
			return text
		}
	}
	return ""
}
