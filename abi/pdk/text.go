package pdk

import (
	"strconv"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/internal/quickjson"
)

// Text is a string in a reply whose bytes the host supplies from logs, so that
// output of any size costs the guest nothing. The zero Text is "".
type Text struct {
	Parts []abi.Part
	As    abi.Encoding
	// MaxChars cuts the middle out of longer text; 0 keeps it all.
	MaxChars int
}

// Literal returns s as a Text.
func Literal(s string) Text { return Text{Parts: []abi.Part{{Text: s}}} }

// LogText returns the bytes of a log in [from, to).
func LogText(log abi.Handle, from, to int64, as abi.Encoding) Text {
	if from >= to {
		return Text{As: as}
	}
	return Text{Parts: []abi.Part{{Log: log, From: from, To: to}}, As: as}
}

// Cut returns the text with its middle cut out if it is longer than maxChars.
func (x Text) Cut(maxChars int) Text {
	x.MaxChars = maxChars
	return x
}

// Empty reports whether the text has no parts.
func (x Text) Empty() bool { return len(x.Parts) == 0 }

// encoding collects the splices of the value that is being marshalled, since
// encoding/json passes no context to MarshalJSON.
var encoding struct {
	sync.Mutex
	nonce   string
	splices []abi.Splice
}

// MarshalJSON writes a mark for the host to replace. It works only in a reply
// or on a stream: to store a Text, store its Parts.
func (x Text) MarshalJSON() ([]byte, error) { return x.AppendJSON(nil), nil }

// AppendJSON appends what [Text.MarshalJSON] returns.
func (x Text) AppendJSON(out []byte) []byte {
	if x.Empty() {
		return append(out, `""`...)
	}
	if encoding.nonce == "" {
		encoding.nonce = Nonce()
	}
	mark := encoding.nonce + strconv.Itoa(len(encoding.splices))
	encoding.splices = append(encoding.splices, abi.Splice{Mark: mark, Parts: x.Parts, As: x.As, MaxChars: x.MaxChars})
	return append(append(append(out, '"'), mark...), '"')
}

func marshal(v any) ([]byte, []abi.Splice, error) {
	encoding.Lock()
	defer encoding.Unlock()
	encoding.nonce, encoding.splices = "", nil
	body, err := quickjson.Append(make([]byte, 0, 512), &v)
	return body, encoding.splices, err
}

// StatLog describes a log.
func (t *Task) StatLog(log abi.Handle) (abi.Log, error) {
	return Do(t, abi.LogStat, abi.HandleArgs{Handle: log})
}

// ReadLog brings up to 8 MiB of a log into the guest, for it to parse.
func (t *Task) ReadLog(log abi.Handle, from, to int64) ([]byte, error) {
	_, data, err := Exchange(t, abi.LogRead, abi.ReadArgs{Log: log, From: from, To: to}, nil)
	return data, err
}
