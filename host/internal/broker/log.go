package broker

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

const (
	maxRead = 8 << 20
	// quickRange is the most that is read while the instance waits.
	quickRange = 128 << 10
	maxNeedle  = 1 << 10
)

func describeLog(h abi.Handle, log *bytelog.Log) abi.Log {
	info := abi.Log{Handle: h}
	if info.Start, info.End, info.Closed = log.Span(); !info.Closed && info.End > 0 {
		info.Partial, info.Unsettled = unfinished(log, info.End)
	}
	return info
}

// unfinished counts the bytes before end that are not whole as text, and as plain text.
func unfinished(log *bytelog.Log, end int64) (partial, unsettled int64) {
	tail, _ := log.Read(end-termtext.Tail, end)
	return int64(termtext.Partial(tail)), int64(termtext.Unsettled(tail))
}

// retainLog returns a log with a reference for the caller.
func (s *scope) retainLog(h abi.Handle) (*bytelog.Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.handles[h]; n != nil {
		if log, ok := n.value.(*bytelog.Log); ok {
			return log.Retain(), nil
		}
	}
	return nil, badHandle(h, "log")
}

// addLog gives a log a handle, and takes over the caller's reference.
func (s *scope) addLog(owner *node, log *bytelog.Log) (abi.Log, error) {
	if log.Overdrawn() {
		log.Release()
		return abi.Log{}, abi.Errorf(abi.CodeLimit, "this sandbox has used its shares of limits.output_memory_total and limits.output_disk_total; close some sessions")
	}
	n, err := s.add(owner, "log", log)
	if err != nil {
		log.Release()
		return abi.Log{}, err
	}
	return describeLog(n.handle, log), nil
}

// sized does work at once if its range is short, and otherwise later.
func sized[Out any](c *call, size int64, work func() (Out, error)) (Out, error) {
	if size <= quickRange {
		return work()
	}
	return later(c, work)
}

func logCreate(c *call, args abi.HandleArgs) (abi.Log, error) {
	owner, err := c.scope.owner(args.Handle, c.node)
	if err != nil {
		return abi.Log{}, err
	}
	return c.scope.addLog(owner, c.scope.logs.New())
}

func logAppend(c *call, args abi.HandleArgs) (abi.Log, error) {
	n, log, err := find[*bytelog.Log](c.scope, args.Handle, "log")
	if err != nil {
		return abi.Log{}, err
	}
	if log.Lossless() {
		return abi.Log{}, abi.Errorf(abi.CodeInvalid, "only its process writes to a lossless log")
	}
	if _, err := log.Write(c.payload); err != nil {
		return abi.Log{}, abi.Errorf(abi.CodeClosed, "%s is closed", args.Handle)
	}
	return describeLog(n.handle, log), nil
}

func logStat(c *call, args abi.HandleArgs) (abi.Log, error) {
	_, log, err := find[*bytelog.Log](c.scope, args.Handle, "log")
	if err != nil {
		return abi.Log{}, err
	}
	return describeLog(args.Handle, log), nil
}

func logRead(c *call, args abi.ReadArgs) (abi.Range, error) {
	_, log, err := find[*bytelog.Log](c.scope, args.Log, "log")
	if err != nil {
		return abi.Range{}, err
	}
	start, end, _ := log.Span()
	from := min(max(args.From, start), end)
	to := max(from, min(args.To, end, from+maxRead))
	return sized(c, to-from, func() (abi.Range, error) {
		data, from := log.Read(from, to)
		if c.result = data; args.Plain {
			c.result = termtext.ToPlain(data)
		}
		return abi.Range{From: from, To: from + int64(len(data))}, nil
	})
}

func needlesOf(texts []string) ([][]byte, error) {
	needles := make([][]byte, len(texts))
	for i, text := range texts {
		if text == "" || len(text) > maxNeedle || i == maxConditions {
			return nil, abi.Errorf(abi.CodeInvalid, "a search takes up to %d texts of 1 to %d bytes", maxConditions, maxNeedle)
		}
		needles[i] = []byte(text)
	}
	return needles, nil
}

func logFind(c *call, args abi.FindArgs) (abi.Found, error) {
	_, log, err := find[*bytelog.Log](c.scope, args.Log, "log")
	if err != nil {
		return abi.Found{}, err
	}
	needles, err := needlesOf(args.Any)
	if err != nil {
		return abi.Found{}, err
	}
	_, end, _ := log.Span()
	from, to := max(args.From, 0), max(0, min(cmp.Or(args.To, end), end))
	return sized(c, to-from, func() (abi.Found, error) {
		index, offset := log.Find(from, to, needles, args.Last)
		return abi.Found{Index: index, Offset: offset}, nil
	})
}

func logTrim(c *call, args abi.TrimArgs) (abi.None, error) {
	_, log, err := find[*bytelog.Log](c.scope, args.Log, "log")
	if err == nil {
		log.Trim(args.To)
	}
	return abi.None{}, err
}
