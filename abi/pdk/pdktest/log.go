package pdktest

import (
	"bytes"
	"cmp"
	"regexp"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
)

// log keeps the bytes that were trimmed, and hides them.
type log struct {
	handle abi.Handle
	data   []byte
	start  int64
	piped  int64
	closed bool
	grewAt int64
}

func (h *Host) newLog(owner *node) *log {
	l := &log{}
	l.handle = h.attach(owner, "log", l).handle
	return l
}

// logOf returns a closed log with that content, which the task owns.
func (t *task) logOf(data []byte) abi.Log {
	l := t.host.newLog(t.node)
	l.data, l.closed = data, true
	return l.describe()
}

func (l *log) write(data []byte, now int64) {
	if len(data) > 0 {
		l.data, l.grewAt = append(l.data, data...), now
	}
}

// read returns what the log holds of [from, to), and where that starts.
func (l *log) read(from, to int64) ([]byte, int64) {
	end := int64(len(l.data))
	from = min(max(from, l.start), end)
	return l.data[from:max(from, min(to, end))], from
}

var unsettledEnd = regexp.MustCompile(`(\r|\x1b(\[[0-?]*[ -/]*|\][^\a\x1b]*)?)+$`)

func (l *log) describe() abi.Log {
	info := abi.Log{Handle: l.handle, Start: l.start, End: int64(len(l.data)), Closed: l.closed, Piped: l.piped}
	if !l.closed {
		tail := l.data[max(0, len(l.data)-256):]
		info.Partial = partial(tail)
		info.Unsettled = max(info.Partial, int64(len(unsettledEnd.Find(tail))))
	}
	return info
}

// partial counts the last bytes that begin a character and do not end it.
func partial(data []byte) int64 {
	for n := 1; n < utf8.UTFMax && n <= len(data); n++ {
		if tail := data[len(data)-n:]; utf8.RuneStart(tail[0]) && !utf8.FullRune(tail) {
			return int64(n)
		}
	}
	return 0
}

func logCreate(c *call, args abi.HandleArgs) (abi.Log, error) {
	owner, err := c.host.open(args.Handle, c.node)
	if err != nil {
		return abi.Log{}, err
	}
	return c.host.newLog(owner).describe(), nil
}

func logAppend(c *call, args abi.HandleArgs) (abi.Log, error) {
	l, err := find[*log](c.host, args.Handle, "log")
	if err != nil {
		return abi.Log{}, err
	} else if l.closed {
		return abi.Log{}, abi.Errorf(abi.CodeClosed, "%s is closed", args.Handle)
	}
	l.write(c.payload, c.host.now)
	return l.describe(), nil
}

func logStat(c *call, args abi.HandleArgs) (abi.Log, error) {
	l, err := find[*log](c.host, args.Handle, "log")
	if err != nil {
		return abi.Log{}, err
	}
	return l.describe(), nil
}

func logRead(c *call, args abi.ReadArgs) (abi.Range, error) {
	l, err := find[*log](c.host, args.Log, "log")
	if err != nil {
		return abi.Range{}, err
	}
	data, from := l.read(args.From, args.To)
	data = data[:min(len(data), maxRead)]
	if c.result = data; args.Plain {
		c.result = plain(data)
	}
	return abi.Range{From: from, To: from + int64(len(data))}, nil
}

func logFind(c *call, args abi.FindArgs) (abi.Found, error) {
	found := abi.Found{Index: -1}
	l, err := find[*log](c.host, args.Log, "log")
	if err != nil {
		return found, err
	}
	data, from := l.read(args.From, cmp.Or(args.To, never))
	search := bytes.Index
	if args.Last {
		search = bytes.LastIndex
	}
	for i, text := range args.Any {
		if text == "" {
			return found, abi.Errorf(abi.CodeInvalid, "a search cannot be for an empty text")
		}
		at := from + int64(search(data, []byte(text)))
		if at >= from && (found.Index < 0 || args.Last && at > found.Offset || !args.Last && at < found.Offset) {
			found = abi.Found{Index: i, Offset: at}
		}
	}
	return found, nil
}

func logTrim(c *call, args abi.TrimArgs) (abi.None, error) {
	l, err := find[*log](c.host, args.Log, "log")
	if err == nil {
		_, l.start = l.read(args.To, args.To)
	}
	return abi.None{}, err
}
