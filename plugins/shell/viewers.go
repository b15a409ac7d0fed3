package main

import (
	"cmp"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// A terminal has one size, and many may view it. It takes the fewest columns and rows that any viewer has
// asked for, so that each sees all of it. It keeps its size when the last viewer goes, as that may be
// a page that is reloading, and grows to at least the default once a request types into it.

const (
	// maxViewers bounds the sockets of a session that have sent a size, which its state must hold.
	maxViewers = 256
	// maxSize is the host's limit on columns and on rows.
	maxSize = 1000
	// minCols is the least width that a terminal is given. In a narrower one, bash's line editor can divide by zero, which kills the shell.
	minCols = 3
)

// viewer is a socket that has sent its size.
type viewer struct {
	Socket abi.Handle `json:"socket"`
	Size   abi.Size   `json:"size"`
}

// departure is the state of the subscription that waits for a viewer to go.
type departure struct {
	Session abi.Handle `json:"session"`
	Socket  abi.Handle `json:"socket"`
}

func (st state) otherViewers(socket abi.Handle) []viewer {
	return slices.DeleteFunc(slices.Clone(st.Viewers), func(v viewer) bool { return v.Socket == socket })
}

// setViewerSize notes the size that a socket has asked for.
func setViewerSize(t *pdk.Task, s *session, v viewer) error {
	if min(v.Size.Cols, v.Size.Rows) < 1 || max(v.Size.Cols, v.Size.Rows) > maxSize {
		return pdk.Fail(422, "a terminal has 1 to %d columns and rows, not %d by %d", maxSize, v.Size.Cols, v.Size.Rows)
	}
	others := len(s.State.otherViewers(v.Socket))
	if others >= maxViewers {
		return pdk.Fail(429, "at most %d viewers of a session may set its size", maxViewers)
	}
	isNew := others == len(s.State.Viewers)
	err := changeViewers(t, s, func(st *state) {
		// A known viewer that is no longer listed has departed meanwhile, and must not come back.
		if rest := st.otherViewers(v.Socket); isNew || len(rest) < len(st.Viewers) {
			rest = append(rest, v)
			st.Viewers = rest
		}
	})
	if !isNew {
		return err
	}
	d, closed := departure{s.Handle, v.Socket}, []abi.Condition{{When: abi.WhenClosed, Handle: v.Socket}}
	if _, failure := t.Subscribe(abi.SubscribeArgs{Handler: "depart", Owner: s.Handle, For: closed}, d); failure != nil {
		// The socket may have closed meanwhile.
		return cmp.Or(depart(t, d, abi.Fired{}), failure)
	}
	return err
}

// depart forgets the size of a viewer that has gone.
func depart(t *pdk.Task, d departure, _ abi.Fired) error {
	s, err := pdk.GetSession[state](t, d.Session)
	if err == nil {
		err = changeViewers(t, s, func(st *state) { st.Viewers = st.otherViewers(d.Socket) })
	}
	if pdk.Gone(err) {
		return nil
	}
	return err
}

// growToDefault gives at least the default size to a terminal that nobody views any more.
func growToDefault(t *pdk.Task, s *session) error {
	if !s.State.leftSmall() {
		return nil
	}
	return changeViewers(t, s, func(st *state) {
		if st.leftSmall() {
			st.Size = &abi.Size{Cols: max(st.Size.Cols, defaultCols), Rows: max(st.Size.Rows, defaultRows)}
		}
	})
}

// leftSmall reports whether viewers that have gone left the terminal narrower or shorter than the default.
func (st state) leftSmall() bool {
	return len(st.Viewers) == 0 && st.Size != nil && (st.Size.Cols < defaultCols || st.Size.Rows < defaultRows)
}

func smallestSize(viewers []viewer) *abi.Size {
	size := viewers[0].Size
	for _, v := range viewers {
		size = abi.Size{Cols: min(size.Cols, v.Size.Cols), Rows: min(size.Rows, v.Size.Rows)}
	}
	size.Cols = max(size.Cols, minCols)
	return &size
}

// changeViewers updates the session, and gives its terminal the size that follows.
func changeViewers(t *pdk.Task, s *session, change func(*state)) error {
	lock, err := s.Lock(sizeLock, 0)
	if err != nil {
		return err
	}
	defer t.Close(lock)
	err = s.Update(func(st *state) {
		change(st)
		if len(st.Viewers) > 0 {
			st.Size = smallestSize(st.Viewers)
		}
	})
	if err != nil || s.State.Size == nil {
		return err
	}
	if _, err = pdk.Do(t, abi.ProcResize, abi.ResizeArgs{Proc: s.State.Shell, Size: *s.State.Size}); abi.CodeOf(err) == abi.CodeClosed {
		return nil // the shell has ended
	}
	return err
}
