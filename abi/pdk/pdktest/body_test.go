package pdktest_test

import (
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

func init() {
	pdk.Route("echo_messages", func(t *pdk.Task, _ struct{}) (any, error) {
		_, message, _ := t.NextMessage()
		last, _, _ := t.NextMessage()
		s := must(t.OpenStream(abi.StreamArgs{Framing: abi.FramingPrefixed, KeepAlive: &abi.KeepAlive{After: 1000, Text: "tick"}}))
		_, _, _ = s.Send(string(message)), t.Sleep(time.Second), s.SendWith(abi.SendArgs{Flags: 2, Drain: true}, last.End)
		return nil, s.Close()
	})
	pdk.Route("receive_parts", func(t *pdk.Task, _ struct{}) (sizes []int64, _ error) {
		for part := must(t.NextPart()); !part.End; part = must(t.NextPart()) {
			sizes = append(sizes, must(pdk.Do(t, abi.FSReceive, abi.PathArgs{Path: part.FileName})).Size)
		}
		return sizes, nil
	})
}

func TestMessagesAndParts(t *testing.T) {
	h := pdktest.New(t)
	got := h.Upload("echo_messages", nil, pdktest.Prefixed("hi")).Drain().Prefixed()
	equal(t, got, []pdktest.Message{{Data: `"hi"`}, {Data: "tick"}, {Flags: 2, Data: "true"}})
	var sizes []int64
	h.UploadForm("receive_parts", nil, pdktest.Part{FileName: "a", Content: "1"}, pdktest.Part{FileName: "b"}).OK(&sizes)
	equal(t, sizes, []int64{1, 0})
}
