package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// delimiter ends a message's routing frames. The signature, header, parent
// header, metadata and content follow it.
const delimiter = "<IDS|MSG>"

// send signs and sends a request with a new id, which it returns.
func (k *kernel) send(t *pdk.Task, channel abi.Handle, kind string, content any) (string, error) {
	body, err := pdk.Marshal(&content)
	if err != nil {
		return "", err
	}
	id := pdk.Nonce()
	header := `{"msg_id":"` + id + `","msg_type":"` + kind + `","session":"sandhost","username":"sandhost","version":"5.3","date":"` +
		t.Date().UTC().Format("2006-01-02T15:04:05.000000Z") + `"}`
	frames := [][]byte{[]byte(delimiter), nil, []byte(header), []byte("{}"), []byte("{}"), body}
	mac := hmac.New(sha256.New, []byte(k.Key))
	for _, frame := range frames[2:] {
		mac.Write(frame)
	}
	frames[1] = hex.AppendEncode(nil, mac.Sum(nil))
	return id, t.Socket(channel).Send(frames...)
}

// message is what a kernel sent. Whoever takes it must keep or release its content.
type message struct {
	kind string
	// parent is the id of the request that it answers.
	parent  string
	content content
	// widget is the Output widget that captures it, if any.
	widget string
	// queued is what it counted against the host's queue.
	queued int
}

// receive takes the messages that have arrived on a channel. It does not check
// their signatures: the host lets only the kernel's own tree serve the socket,
// and a check would bring every large frame into the guest.
func receive(t *pdk.Task, channel abi.Handle) ([]message, error) {
	batch, err := t.Socket(channel).Receive()
	messages := make([]message, 0, len(batch))
	for _, frames := range batch {
		start := slices.IndexFunc(frames, func(f pdk.Frame) bool { return string(f.Data) == delimiter })
		if start >= 0 && start+5 < len(frames) {
			messages = append(messages, message{
				kind:    stringMember(frames[start+2].Data, "msg_type"),
				parent:  stringMember(frames[start+3].Data, "msg_id"),
				content: content(frames[start+5]),
				queued:  queuedSize(frames),
			})
			frames[start+5].Log = ""
		}
		for _, unused := range frames {
			content(unused).release(t)
		}
	}
	return messages, err
}

// queueLimit is how much the host queues of a socket's messages, by [queuedSize].
const queueLimit = 32 << 20

func queuedSize(frames []pdk.Frame) (size int) {
	const frameOverhead = 64
	for _, frame := range frames {
		if size += frameOverhead; !frame.Dropped {
			size += frame.Size
		}
	}
	return size
}

// stringMember returns a member of a JSON object that is a short string, such
// as a type or an id, as it is written. Every message needs two, and a decoder
// would cost more than all else that is done with a line of output.
func stringMember(object []byte, name string) string {
	rest, _ := bytes.CutPrefix(afterKey(object, name), []byte{'"'})
	text, _, _ := bytes.Cut(rest, []byte{'"'})
	return string(text)
}

// afterKey returns what follows the first key of that name and its colon, or nil.
func afterKey(object []byte, name string) []byte {
	const blanks = " \t\r\n"
	key := []byte(`"` + name + `"`)
	for found := true; found; {
		_, object, found = bytes.Cut(object, key)
		if rest, isKey := bytes.CutPrefix(bytes.TrimLeft(object, blanks), []byte{':'}); isKey {
			return bytes.TrimLeft(rest, blanks)
		}
	}
	return nil
}
