package pluginpkg

import (
	"bytes"
	"strings"
	"testing"
)

var sample = Package{Manifest: []byte("name = \"a\"\n"), Module: bytes.Repeat([]byte("\x00asm"), 300)}

// Operators' files hold pins, so the bytes of format 1 may never change.
func TestPinIsFrozen(t *testing.T) {
	if got := sample.Pin(); got != "d6f4b89b4e9a5e0d4ad9ee057b84706a994ba60960091089b589f30706f7b730" {
		t.Errorf("the pin is %s", got)
	}
}

func TestDecode(t *testing.T) {
	file := string(sample.Bytes())
	if p, err := Decode(strings.NewReader(file)); err != nil || p.Pin() != sample.Pin() {
		t.Errorf("a package did not come back: %v", err)
	}
	for want, bad := range map[string]string{
		"not a plugin's package":   string(sample.Module),
		`format "2"`:               strings.Replace(file, formatText, formatPrefix+"2\n", 1),
		"cut short in plugin.wasm": file[:3000],
		"before plugin.toml":       file[:1024],
		"has more than":            file[:len(file)-1024] + file,
		"in place of the file":     file[:1024] + file,
	} {
		if _, err := Decode(strings.NewReader(bad)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyANameWithItsRegistryIsAReference(t *testing.T) {
	for text, want := range map[string]bool{
		"registry.example.com/a:1": true, "oci://localhost/a": true, "127.0.0.1:5000/a": true,
		"hello.tar": false, "dist/hello": false, "./a.b/c": false, "../a": false, "/a.b/c": false, "hello:1": false,
	} {
		if IsReference(text) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}
