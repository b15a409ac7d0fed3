package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func truncateTool() gnu.Tool {
	return gnu.Tool{Name: "truncate", Usage: "OPTION... FILE...", About: "Shrink or extend files.", Flags: "c|no-create s|size= r|reference=", MinOperands: 1, Run: truncate}
}

func truncate(r *gnu.Run) error {
	if !r.Has("s", "r") {
		return errors.New("you must specify either ‘--size’ or ‘--reference’")
	}
	text := strings.TrimSpace(r.Get("s", "+0"))
	op := text[:min(gnu.Span(text, "+-<>/%"), 1)]
	n, ok := gnu.ParseSize(text[len(op):])
	if !ok || n == 0 && (op == "/" || op == "%") || n > math.MaxInt64/2 {
		return fmt.Errorf("invalid number: ‘%s’", text)
	}
	var reference fs.FileInfo
	if name, given := r.Value("r"); given {
		var err error
		if reference, err = r.FS.Stat(r.Path(name)); err != nil {
			return gnu.Cannot("stat", name, err)
		} else if op == "" {
			return errors.New("you must specify a relative ‘--size’ with ‘--reference’")
		}
	}
	return r.Each(r.Operands, func(name string) error {
		if _, err := r.FS.Stat(r.Path(name)); r.Has("c") && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		f, err := r.OpenFile(name, os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return gnu.Failed(err, "cannot open %s for writing", gnu.Quote(name))
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		old, unit := cmp.Or(reference, info).Size(), max(n, 1)
		size := map[string]int64{"": n, "+": old + n, "-": max(old-n, 0), "<": min(old, n), ">": max(old, n), "/": old / unit * unit, "%": gnu.CeilDiv(old, unit) * unit}[op]
		return gnu.Failed(f.Truncate(size), "failed to truncate %s at %d bytes", gnu.Quote(name), size)
	})
}
