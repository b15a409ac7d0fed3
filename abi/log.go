package abi

// Operations on logs. A log is append-only bytes, read by offset; reading
// consumes nothing. Past its limit it drops bytes from the front.
const (
	// LogCreate makes an empty log for the given owner.
	LogCreate Op[HandleArgs, Log] = "log.create"
	// LogAppend appends the payload.
	LogAppend Op[HandleArgs, Log] = "log.append"
	// LogStat describes a log.
	LogStat Op[HandleArgs, Log] = "log.stat"
	// LogRead returns a range as the payload; at most 8 MiB of it.
	LogRead Op[ReadArgs, Range] = "log.read"
	// LogFind looks for text in a range.
	LogFind Op[FindArgs, Found] = "log.find"
	// LogTrim drops the bytes before an offset.
	LogTrim Op[TrimArgs, None] = "log.trim"
	// ScreenRender shows a process's terminal as a person would see it now.
	ScreenRender Op[HandleArgs, Screen] = "screen.render"
)

// Log describes a log, which holds the bytes in [Start, End).
type Log struct {
	Handle Handle `json:"handle"`
	Start  int64  `json:"start,omitempty"`
	End    int64  `json:"end,omitempty"`
	// Partial counts the last bytes that are not yet a whole character.
	Partial int64 `json:"partial,omitempty"`
	// Unsettled counts the last bytes whose [AsPlain] form is not yet known:
	// part of a character or an escape code, or a carriage return.
	Unsettled int64 `json:"unsettled,omitempty"`
	// Closed says that nothing more will be written.
	Closed bool `json:"closed,omitempty"`
	// Piped is the furthest offset up to which a [StreamPipe] has sent it.
	Piped int64 `json:"piped,omitempty"`
}

// EndAs returns the offset up to which the log can be read in an encoding.
func (l Log) EndAs(as Encoding) int64 {
	switch as {
	case AsBase64, AsRaw:
		return l.End
	case AsPlain:
		return l.End - l.Unsettled
	default:
		return l.End - l.Partial
	}
}

// ReadArgs names the bytes of a log in [From, To).
type ReadArgs struct {
	Log  Handle `json:"log"`
	From int64  `json:"from,omitempty"`
	To   int64  `json:"to"`
	// Plain returns the text that [AsPlain] describes instead of the bytes.
	Plain bool `json:"plain,omitempty"`
}

// Range says which bytes were read. From is later than was asked for where the
// log has dropped bytes.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// FindArgs looks for any of up to 16 texts, each at most 1 KiB.
type FindArgs struct {
	Log  Handle `json:"log"`
	From int64  `json:"from,omitempty"`
	// To defaults to the log's end.
	To  int64    `json:"to,omitempty"`
	Any []string `json:"any"`
	// Last finds the last match instead of the first.
	Last bool `json:"last,omitempty"`
}

// Found is a match.
type Found struct {
	// Index says which text matched, or is -1 if none did.
	Index  int   `json:"index"`
	Offset int64 `json:"offset,omitempty"`
}

// TrimArgs names the first byte to keep.
type TrimArgs struct {
	Log Handle `json:"log"`
	To  int64  `json:"to"`
}

// Screen is the text on a terminal, without trailing blanks.
type Screen struct {
	Text string `json:"text"`
}
