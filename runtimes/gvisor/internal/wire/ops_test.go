package wire

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

// layout describes how a type is encoded.
func layout(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return "*" + layout(t.Elem())
	case reflect.Slice:
		return "[]" + layout(t.Elem())
	case reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			fields = append(fields, field.Name+" "+layout(field.Type))
		}
		return "{" + strings.Join(fields, ", ") + "}"
	default:
		return t.Kind().String()
	}
}

func (op Op[Args, Result]) String() string {
	return fmt.Sprintf("%d %s -> %s", byte(op), layout(reflect.TypeFor[Args]()), layout(reflect.TypeFor[Result]()))
}

// The inits in memory images speak this, so testdata/version-1 must never change. Later operations get a file of their own.
func TestVersion1IsKept(t *testing.T) {
	var got strings.Builder
	for _, line := range []any{
		layout(reflect.TypeFor[Head]()), layout(reflect.TypeFor[Failure]()),
		[]kind{kindMessage, kindData, kindEnd, kindCredit, kindRefuse, kindCut, kindResume}, []byte{SlotInput, SlotOutput, SlotErrors},
		[]int{headSize, Window, chunkSize, MaxCall, MaxReply, MaxBlock, MaxEntries, AtPosition},
		Encode(Head{Object: 300, User: &User{UID: -1, Groups: []int{2}}, Within: "/a"}, true, []byte{7}),
		Hello, Keep, Close, Control, LimitProcesses, HasOrphans, StopProcesses,
		Start, Wait, Flush, Resize, Busy, Signal, SignalForeground, SignalTree, HasChildren, Mark, Catches, Usage, CheckListener, DialUnix,
		DialTCP, ListenTCP, Accept,
		Open, Lstat, StatPath, Readlink, Mkdir, MkdirAll, Symlink, Link, Chmod, Chtimes, Rename, Remove, RemoveAll, Xattrs, ReplaceXattrs,
		Read, Write, Seek, ReadDir, StatFile, ChmodFile, Chown, Truncate, Writers, CurrentPath, CopyXattrs,
		Notify, Watch, Unwatch, NextHints,
	} {
		fmt.Fprintln(&got, line)
	}
	if want, err := os.ReadFile("testdata/version-1"); got.String() != string(want) {
		t.Errorf("the protocol has changed (%v) to:\n%s", err, &got)
	}
}
