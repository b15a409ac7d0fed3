package abi

// Operations that take a streamed request's body piece by piece. They need a
// route with a "body" key, and come before the reply.
const (
	// BodyMessage returns the body's next message in [FramingPrefixed] as the
	// payload. It waits for the client to send one.
	BodyMessage Op[None, Message] = "body.message"
	// BodyPart moves to the next of up to 10,000 parts of a multipart form, whose
	// content is then the body that [FSReceive] takes. It fails with [CodeInvalid]
	// if the request is no such form, and leaves the body as it was.
	BodyPart Op[None, FormPart] = "body.part"
)

// Framing says how a stream of bytes is cut into messages.
type Framing string

// The framings of a stream.
const (
	FramingNone     Framing = ""         // bytes, as they are
	FramingPrefixed Framing = "prefixed" // a byte of flags, the length in four bytes with the highest first, and at most 4 MiB, as in Connect and gRPC
)

// MaxPrefixed bounds a message in [FramingPrefixed].
const MaxPrefixed = 4 << 20

// Message heads a message of a request's body.
type Message struct {
	Flags int `json:"flags,omitempty"`
	// End says that the body has ended, and there is no message.
	End bool `json:"end,omitempty"`
}

// FormPart describes a part of a multipart form.
type FormPart struct {
	Name string `json:"name,omitempty"`
	// FileName is as the client gave it, with any folders.
	FileName string `json:"file_name,omitempty"`
	// End says that the form has ended, and there is no part.
	End bool `json:"end,omitempty"`
}
