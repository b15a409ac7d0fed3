package ops

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/workspace"
)

const (
	maxLines     = 16 << 20
	maxLinesTime = 30 * time.Second
)

func fsLines(c *broker.Call, args abi.LinesArgs) (abi.Lines, error) {
	lines := workspace.LineRange{From: args.From, To: math.MaxInt64, Numbered: args.Numbered}
	if args.To != nil {
		lines.To = *args.To
	}
	return scanFile(c, args.Path, func(fsys workspace.FS, name string) (abi.Lines, error) {
		ctx, cancel := context.WithTimeoutCause(c.Context(), maxLinesTime, abi.Errorf(abi.CodeTimeout, "those lines of %s were not reached within %v", name, maxLinesTime))
		defer cancel()
		text, seen, err := workspace.ReadLines(ctx, fsys, name, lines, maxLines)
		if err != nil {
			return abi.Lines{}, err
		}
		out := abi.Lines{Seen: seen, Binary: bytes.IndexByte(text, 0) >= 0, Malformed: !utf8.Valid(text)}
		out.Log, err = c.Scope.AddLog(c.Holder.Node, c.Scope.Logs.Of(c.Masks().Bytes(text)))
		return out, err
	})
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// reviser returns what an edit does to a file's content.
func reviser(c *broker.Call, args abi.EditArgs) (func([]byte) (workspace.Revision, error), error) {
	choices := map[abi.EditKind]workspace.Which{abi.EditOnly: workspace.Only, abi.EditFirst: workspace.First, abi.EditLast: workspace.Last, abi.EditAll: workspace.All}
	if which, ok := choices[args.Kind]; ok {
		return func(content []byte) (workspace.Revision, error) {
			return workspace.Substitute(content, []byte(args.Old), c.Payload, which)
		}, nil
	}
	switch args.Kind {
	case abi.EditInsert:
		return func(content []byte) (workspace.Revision, error) {
			return workspace.Insert(content, c.Payload, args.Line)
		}, nil
	case abi.EditRestore:
		_, log, err := handle.Find[handle.Log](c.Scope, args.Log)
		return func([]byte) (workspace.Revision, error) {
			content, from := log.Read(0, workspace.MaxEdit+1)
			if from > 0 {
				return workspace.Revision{}, abi.Errorf(abi.CodeConflict, "%s no longer holds all of its bytes", args.Log)
			}
			return workspace.Revision{Content: content, Count: 1}, nil
		}, err
	}
	return nil, abi.Errorf(abi.CodeUnsupported, "there is no kind of edit %.64q", args.Kind)
}

func fsEdit(c *broker.Call, args abi.EditArgs) (abi.Edited, error) {
	revise, err := reviser(c, args)
	if err != nil {
		return abi.Edited{}, err
	}
	return changeFile(c, "edit", args.Path, func(fsys workspace.FS, name string) (abi.Edited, error) {
		before, after, err := c.Scope.Sandbox.Writers.Edit(fsys, name, func(content []byte) (workspace.Revision, error) {
			if args.IfDigest != "" && args.IfDigest != digest(content) {
				return workspace.Revision{}, fmt.Errorf("%s: %w", name, workspace.ErrChanged)
			}
			return revise(content)
		})
		if err != nil {
			return abi.Edited{}, classify(err)
		}
		out := abi.Edited{Count: after.Count, Lines: after.Lines, Digest: digest(after.Content)}
		if args.Keep && out.Count > 0 {
			out.Before, out.After = new(abi.Log), new(abi.Log)
			if *out.Before, err = c.Scope.AddLog(c.Holder.Node, c.Scope.Logs.Of(before)); err == nil {
				*out.After, err = c.Scope.AddLog(c.Holder.Node, c.Scope.Logs.Of(after.Content))
			}
		}
		return out, err
	})
}
