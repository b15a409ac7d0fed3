package main

import (
	"maps"
	"testing"

	"github.com/sandhost/sandhost/abi"
)

func TestAHintIsListedWithTheMetadata(t *testing.T) {
	b := e2bSandbox{NamedSandbox: abi.NamedSandbox{Hint: "another runsc"}, record: sandboxRecord{Metadata: map[string]string{"job": "42"}}}
	got := b.listed(abi.Server{})["metadata"].(map[string]string)
	if !maps.Equal(got, map[string]string{"job": "42", "sandhost.hint": "another runsc"}) || len(b.record.Metadata) != 1 {
		t.Errorf("the metadata is %v, and the record has %v", got, b.record.Metadata)
	}
}
