package pdk

import "github.com/sandhost/sandhost/abi"

// OpenStream answers with any stream that args can describe, such as one of length-prefixed messages.
func (t *Task) OpenStream(args abi.StreamArgs) (Stream, error) {
	return t.opened(Do(t, abi.ReplyStream, args))
}

// SendWith is [Stream.Send] with the Flags and Drain of args.
func (s Stream) SendWith(args abi.SendArgs, v any) error {
	body, splices, err := marshal(v)
	if err != nil {
		return err
	}
	args.Stream, args.Splices = s.Handle, splices
	_, _, err = Exchange(s.task, abi.StreamSend, args, body)
	return err
}

// NextMessage returns the next length-prefixed message of the request's body.
func (t *Task) NextMessage() (abi.Message, []byte, error) {
	return Exchange(t, abi.BodyMessage, abi.None{}, nil)
}

// NextPart moves to the next part of the request's multipart form.
func (t *Task) NextPart() (abi.FormPart, error) { return Do(t, abi.BodyPart, abi.None{}) }

// ReplyBytes answers with a whole body of any type.
func (t *Task) ReplyBytes(args abi.ReplyArgs, body []byte) error {
	_, _, err := Exchange(t, abi.ReplySend, args, body)
	t.replied = t.replied || err == nil
	return err
}
