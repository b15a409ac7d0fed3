package abi

import "encoding/json"

// Operations that answer a request. A task replies once.
const (
	// ReplySend answers with the payload as the whole body.
	ReplySend Op[ReplyArgs, None] = "reply.send"
	// ReplyStream sends the status and headers, and returns a stream for the
	// body. The stream outlives the task.
	ReplyStream Op[StreamArgs, HandleArgs] = "reply.stream"
	// ReplyWebSocket accepts a WebSocket and returns it as a stream. Each
	// message from the client starts a task, after the last one has ended.
	ReplyWebSocket Op[WebSocketArgs, HandleArgs] = "reply.websocket"
	// StreamSend writes the payload, as one message on a WebSocket. It
	// completes when the client has taken it.
	StreamSend Op[SendArgs, None] = "stream.send"
	// StreamPipe makes the host copy a log to a stream as it grows.
	StreamPipe Op[PipeArgs, None] = "stream.pipe"
	// StreamFeed makes the host write a WebSocket's messages of one form to a
	// process's stdin, in their turn, instead of starting tasks. It replaces an
	// earlier feed. A message over 4 KiB, or that finds stdin full or closed,
	// still starts a task.
	StreamFeed Op[FeedArgs, None] = "stream.feed"
)

// Encoding says how log bytes are turned into a value.
type Encoding string

// The encodings of a [Splice].
const (
	// AsText is UTF-8 text. A range is moved back to whole characters, and
	// bytes that are not UTF-8 become U+FFFD.
	AsText Encoding = "text"
	// AsPlain is text without terminal escape codes, with "\n" line ends, and
	// with carriage returns and backspaces applied.
	AsPlain Encoding = "plain"
	// AsBase64 is the exact bytes in standard base64.
	AsBase64 Encoding = "base64"
	// AsRaw is the exact bytes, without quotes: JSON that is already JSON, or
	// a binary body.
	AsRaw Encoding = "raw"
)

// Splice has the host put log bytes into a payload, so that they never pass
// through the guest. The host replaces Mark, with the double quotes around it,
// by a JSON string of the parts. Choose marks that no other text can contain,
// and list splices in the order of their marks.
type Splice struct {
	Mark  string `json:"mark"`
	Parts []Part `json:"parts"`
	// As defaults to [AsText].
	As Encoding `json:"as,omitempty"`
	// MaxChars cuts the middle out of longer text, and says so in its place.
	MaxChars int `json:"max_chars,omitempty"`
}

// Part is literal text, or the bytes of a log in [From, To). In text, a note
// stands in for bytes that the log has dropped.
type Part struct {
	Text string `json:"text,omitempty"`
	Log  Handle `json:"log,omitempty"`
	From int64  `json:"from,omitempty"`
	To   int64  `json:"to,omitempty"`
	// Field takes the range as a JSON object and picks one member: a string's
	// content, or with [AsRaw] its JSON. A missing member is empty, or null.
	Field string `json:"field,omitempty"`
}

// ReplyArgs heads a whole reply.
type ReplyArgs struct {
	// Status defaults to 200.
	Status int `json:"status,omitempty"`
	// Headers defaults to a JSON content type.
	Headers map[string]string `json:"headers,omitempty"`
	Splices []Splice          `json:"splices,omitempty"`
}

// StreamArgs heads a streamed reply.
type StreamArgs struct {
	Status  int               `json:"status,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Owner ends the stream by closing; the default is [Sandbox]. A session
	// is in use while it owns a stream.
	Owner Handle `json:"owner,omitempty"`
	// Framing goes around each send, each piece of a pipe and each keep-alive.
	Framing Framing `json:"framing,omitempty"`
	// Buffered lets a send complete before the client has taken it, until
	// limits.output_disk is waiting. The client still gets that after the stream closes.
	Buffered  bool       `json:"buffered,omitempty"`
	KeepAlive *KeepAlive `json:"keep_alive,omitempty"`
	// BreakOnStop breaks the client's connection, instead of ending the reply, if the stream closes once its sandbox has begun to stop.
	BreakOnStop bool `json:"break_on_stop,omitempty"`
}

// KeepAlive has the host send up to 4 KiB of Text whenever a stream has been
// silent for the time After, which is at least 100.
type KeepAlive struct {
	After int64  `json:"after"`
	Text  string `json:"text"`
}

// WebSocketArgs says who handles a WebSocket's messages.
type WebSocketArgs struct {
	Handler string          `json:"handler"`
	State   json.RawMessage `json:"state,omitempty"`
	// Owner is as in [StreamArgs].
	Owner  Handle  `json:"owner,omitempty"`
	Attach *Attach `json:"attach,omitempty"`
	// Holds is for a WebSocket that is not attached.
	Holds *HoldNotices `json:"holds,omitempty"`
}

// HoldNotices tells a WebSocket's client that a filter holds one of its messages for approval.
// The host sends Prefix, a JSON string and Suffix: the filter's reason when the wait begins,
// and an empty string when it ends.
type HoldNotices struct {
	Prefix string `json:"prefix,omitempty"`
	Suffix string `json:"suffix,omitempty"`
	// Withdraw is text that ends the wait if a later message contains it. What was
	// held then fails with [CodeCancelled], and the messages between the two are dropped.
	Withdraw string `json:"withdraw,omitempty"`
}

// SendArgs heads a write to a stream.
type SendArgs struct {
	Stream  Handle   `json:"stream"`
	Splices []Splice `json:"splices,omitempty"`
	// Binary makes it a binary WebSocket message.
	Binary bool `json:"binary,omitempty"`
	// Flags is the first byte of a message in [FramingPrefixed].
	Flags int `json:"flags,omitempty"`
	// Drain first ends the stream's pipes, once they have sent what their logs hold now.
	Drain bool `json:"drain,omitempty"`
}

// PipeArgs copies a log to a stream, each piece between Prefix and Suffix.
type PipeArgs struct {
	Stream Handle   `json:"stream"`
	Log    Handle   `json:"log"`
	From   int64    `json:"from,omitempty"`
	As     Encoding `json:"as,omitempty"`
	Prefix string   `json:"prefix,omitempty"`
	Suffix string   `json:"suffix,omitempty"`
	// Until is a process. When it has ended and the log is copied, the host
	// closes the stream.
	Until Handle `json:"until,omitempty"`
	// Lossless stalls the log's process, for as long as the pipe lasts, instead of
	// dropping what the client has yet to take. A log that is lossless itself is trimmed as it is sent.
	Lossless bool `json:"lossless,omitempty"`
	// Screen takes the place of From, and needs [AsText].
	Screen *Repaints `json:"screen,omitempty"`
	Pace   *Pace     `json:"pace,omitempty"`
}

// Repaints has a pipe keep a client's terminal emulator like the terminal of Proc, whose stdout
// is the pipe's log. The pipe sends Prefix, a [Repaint] and Suffix at its start, after each
// resize, and in place of the output whenever it is more than 1 MiB behind.
type Repaints struct {
	Proc   Handle `json:"proc"`
	Prefix string `json:"prefix,omitempty"`
	Suffix string `json:"suffix,omitempty"`
}

// Repaint is the whole state of a terminal. Text resets an emulator of this size, and draws
// the scrollback, both screens, the cursor and the modes. It has no query to answer.
type Repaint struct {
	Cols int    `json:"cols"`
	Rows int    `json:"rows"`
	Text string `json:"text"`
}

// Pace keeps a pipe from getting far ahead of a WebSocket's client, which a browser cannot do by
// itself. The pipe sends the message Ask after every 64 KiB or so, and waits while 256 KiB are
// unanswered. The client sends the message Answer for each Ask, and that starts no task.
// A stream can have one such pipe.
type Pace struct {
	Ask    string `json:"ask"`
	Answer string `json:"answer"`
}

// FeedArgs takes each message that is Prefix, a JSON string and Suffix, and
// writes the string's content.
type FeedArgs struct {
	Stream Handle `json:"stream"`
	Proc   Handle `json:"proc"`
	Prefix string `json:"prefix,omitempty"`
	Suffix string `json:"suffix,omitempty"`
	// Except leaves a string with any of these characters to the handler.
	Except string `json:"except,omitempty"`
	// Until ends the feed at the first message for which one of them holds.
	Until []Condition `json:"until,omitempty"`
}
