package pdktest

import (
	"bytes"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// Prefixed returns messages as a body in [abi.FramingPrefixed], for [Host.Upload].
func Prefixed(messages ...string) []byte {
	body := []byte{}
	for _, message := range messages {
		body = append(rules.AppendPrefix(body, 0, len(message)), message...)
	}
	return body
}

// Message is one message of a reply in [abi.FramingPrefixed].
type Message struct {
	Flags int
	Data  string
}

// Prefixed returns the length-prefixed messages that have arrived.
func (r *Reply) Prefixed() (messages []Message) {
	for body := bytes.NewReader(r.Body); ; {
		head, data, err := rules.ReadPrefixed(body)
		if err != nil || head.End {
			return messages
		}
		messages = append(messages, Message{head.Flags, string(data)})
	}
}

// Part is a part of a multipart form.
type Part struct{ Name, FileName, Content string }

// UploadForm is [Host.Upload] for a multipart form, which the handler reads with [abi.BodyPart].
func (h *Host) UploadForm(target string, input any, parts ...Part) *Reply {
	h.t.Helper()
	h.form = append([]Part{}, parts...)
	defer func() { h.form = nil }()
	return h.Upload(target, input, []byte{})
}

func bodyMessage(c *call, _ abi.None) (head abi.Message, _ error) {
	body, err := c.takeBody()
	if err != nil {
		return head, err
	}
	rest := bytes.NewReader(body)
	head, c.result, err = rules.ReadPrefixed(rest)
	c.body = body[len(body)-rest.Len():]
	return head, err
}

func bodyPart(c *call, _ abi.None) (abi.FormPart, error) {
	if c.form == nil {
		return abi.FormPart{}, abi.Errorf(abi.CodeInvalid, "the body is not multipart/form-data; a test gives one with UploadForm")
	} else if c.body = nil; len(c.form) == 0 {
		return abi.FormPart{End: true}, nil
	}
	part := c.form[0]
	c.form, c.body = slices.Delete(c.form, 0, 1), append([]byte{}, part.Content...)
	return abi.FormPart{Name: part.Name, FileName: part.FileName}, nil
}
