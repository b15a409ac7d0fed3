package pdk_test

import (
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

func TestATasksClockLeavesOutFrozenTime(t *testing.T) {
	var behind []time.Duration
	pdk.Subscription("frozen", func(task *pdk.Task, _ struct{}, _ abi.Fired) error {
		behind = append(behind, time.Since(task.Now()).Round(time.Hour))
		err := task.Sleep(time.Second)
		behind = append(behind, time.Since(task.Now()).Round(time.Hour))
		return err
	})
	result := `{"pending":1}`
	instance := pdk.NewInstance(func([]byte) []byte { return []byte(result) })
	for _, event := range []string{
		`{"type":"task","task":1,"handler":"frozen","fired":{"index":-1},"frozen":3600000}`,
		`{"type":"result","task":1,"pending":1,"frozen":10800000}` + "\n" + `{"ok":{"index":-1}}`,
	} {
		if err := instance.Handle([]byte(event)); err != nil {
			t.Fatal(err)
		}
		result = `{"ok":{}}`
	}
	if len(behind) != 2 || behind[0] != time.Hour || behind[1] != 3*time.Hour {
		t.Errorf("the clock was behind by %v", behind)
	}
}
