package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/broker"
)

func bodyMessage(c *broker.Call, _ abi.None) (abi.Message, error) {
	body := c.TakeBodyLocked()
	if body == nil {
		return abi.Message{}, errNoBody
	}
	return broker.Later(c, func() (head abi.Message, err error) {
		defer c.PutBody(body)
		head, c.Result, err = rules.ReadPrefixed(body)
		return head, err
	})
}

func bodyPart(c *broker.Call, _ abi.None) (abi.FormPart, error) {
	if c.Form == nil {
		return abi.FormPart{}, abi.Errorf(abi.CodeInvalid, `the body is not multipart/form-data, or its route lacks body = "raw"`)
	}
	c.TakeBodyLocked() // the rest of the previous part
	return broker.Later(c, func() (abi.FormPart, error) {
		part, content, err := c.Form.Next()
		c.PutBody(content)
		return part, err
	})
}
