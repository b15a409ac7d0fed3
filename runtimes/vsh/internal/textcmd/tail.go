package textcmd

import (
	"bytes"
	"errors"
	"io"
	"time"
)

func tailTool() tool {
	return tool{name: "tail", flags: "n|lines= c|bytes= q|quiet|silent v|verbose zero-terminated|z f follow=? F retry s|sleep-interval=", run: tail, modernise: oldCount("-+"), help: `[OPTION]... [FILE]...
Print the last 10 lines of each file.
  -n, --lines=[+]N       the last N lines, or all from line N on
  -c, --bytes=[+]N       the same in bytes; N may end in K, M, G, KB, MB...
  -f, -F, --follow       go on printing what is appended to the files of these names
  -q, --quiet            never print file names
  -v, --verbose          always print file names
  -z, --zero-terminated  lines end in NUL
`}
}

func tail(j *job) error {
	asked, err := j.amount()
	if err != nil {
		return err
	}
	title, shown, ends := j.titles(), "", map[string]int64{}
	err = j.eachInputSaying(cannotOpen, func(in *input) error {
		title(in.name)
		err := tailOf(in, asked)
		if _, regular := regularSize(in.from); regular && in.name != "-" {
			ends[in.name], _ = in.Seek(0, io.SeekCurrent)
		}
		shown = in.name
		return err
	})
	if retry := j.Has("F", "retry"); err != nil || !j.Has("f", "F", "follow") || len(ends) == 0 && (!retry || len(j.Operands) == 0) {
		return err
	}
	return j.follow(ends, func(name string) {
		if name != shown {
			title(name)
		}
		shown = name
	})
}

func tailOf(in *input, a amount) error {
	out := &in.job.out
	if a.sign == '+' {
		a.n = max(a.n-1, 0)
		return in.eachBlock(func(p []byte) error {
			out.put(p[a.takeFirst(p):])
			return nil
		})
	}
	if size, regular := regularSize(in.from); regular && size > blockSize {
		if err := a.seekNearEnd(in, size); err != nil {
			return err
		}
	}
	held, err := a.holdLast(in, func([]byte) {})
	out.put(held)
	in.job.Release(int64(cap(held)))
	return err
}

// seekNearEnd skips the blocks of a file that hold nothing of its last lines or bytes.
func (a *amount) seekNearEnd(in *input, size int64) error {
	start, err := in.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil // then it is read from the start
	}
	at := max(size-int64(a.n), start)
	if !a.bytes {
		buf := make([]byte, blockSize)
		at = size
		for lines := 0; lines <= a.n && at > start; {
			block := buf[:min(at-start, blockSize)]
			at -= int64(len(block))
			if _, err := in.Seek(at, io.SeekStart); err != nil {
				return err
			}
			if _, err := io.ReadFull(in, block); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
				return err
			}
			lines += bytes.Count(block, []byte{a.eol})
		}
	}
	_, err = in.Seek(at, io.SeekStart)
	return err
}

// follow prints what is appended after the given ends, until the command is stopped.
func (j *job) follow(ends map[string]int64, title func(name string)) error {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for j.out.flush() == nil {
		select {
		case <-j.Context.Done():
		case <-tick.C:
		}
		for _, name := range j.Operands {
			info, err := j.FS.Stat(j.Path(name))
			if err != nil || !info.Mode().IsRegular() || info.Size() == ends[name] {
				continue
			}
			if info.Size() < ends[name] {
				j.Warnf("%s: file truncated", name)
				ends[name] = 0
			}
			in, err := j.open(name)
			if err != nil {
				continue
			}
			title(name)
			if _, err = in.Seek(ends[name], io.SeekStart); err == nil {
				err = in.eachBlock(func(p []byte) error {
					ends[name] += int64(len(p))
					j.out.put(p)
					return nil
				})
			}
			if in.close(); err != nil {
				return err
			}
		}
	}
	return j.out.err
}
