package process

import "testing"

func TestEchoIsReplacedWhereverWritesEnd(t *testing.T) {
	for output, want := range map[string]string{
		" \b\x1b[K\\run it && go\r\n\x1b[?2004l\rMARKout":      " \b\x1b[Kshown\r\n\x1b[?2004l\rMARKout",
		"\\ru \rn it && g\rgo \r\x1b[A\x1b[9C\x1b[Ko\r\nMARK":  "shown\r\nMARK",
		"\r<it && go\r\nMARK":                                  "shown\r\nMARK",
		"a job's \\ line\r\n\\run it && gomore\r\n\r\nMARK":    "a job's \\ line\r\nshownmore\r\n\r\nMARK",
		"GET /?kit=1&a=2&b=3 go1.26\r\n\\run it && go\r\nMARK": "GET /?kit=1&a=2&b=3 go1.26\r\nshown\r\nMARK",
		"MARK\\run it && go\r\n":                               "shown\r\nMARK\\run it && go\r\n",
	} {
		for cut := range len(output) {
			f := echoFilter{typed: []byte(`\runit&&go`), show: []byte("shown"), until: []byte("MARK")}
			got, over := f.filter([]byte(output[:cut]))
			rest := []byte(output[cut:])
			if !over {
				rest, over = f.filter(rest)
			}
			if got := string(got) + string(rest); got != want || !over {
				t.Fatalf("%q, cut at %d, gave %q, want %q", output, cut, got, want)
			}
		}
	}
}
