package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// e2bStart is what E2B's SDKs send for commands.run("echo hi").
const e2bStart = `{"process":{"cmd":"/bin/bash","args":["-l","-c","echo hi"]},"stdin":false}`

func e2bCommand(b *bench) error {
	const work = "`echo hi` through the `e2b` plugin, median"
	s, err := b.sandhost("namespace", "")
	if err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	created, err := s.exchange("/e2b/sandboxes", map[string]string{"Content-Type": "application/json"}, []byte(`{"templateID":"base","timeout":900}`))
	if err != nil {
		return err
	}
	var sandbox struct {
		ID    string `json:"sandboxID"`
		Token string `json:"envdAccessToken"`
	}
	if err := json.Unmarshal(created, &sandbox); err != nil {
		return err
	}
	headers := map[string]string{
		"Content-Type": "application/connect+json", "Connect-Timeout-Ms": "60000",
		"E2b-Sandbox-Id": sandbox.ID, "E2b-Sandbox-Port": "49983", "X-Access-Token": sandbox.Token,
	}
	message := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(e2bStart))), e2bStart...)
	run := func() error {
		events, err := s.exchange("/process.Process/Start", headers, message)
		if err == nil && (!bytes.Contains(events, []byte(`"stdout":"aGkK"`)) || !bytes.Contains(events, []byte(`"exitCode":0`))) {
			err = fmt.Errorf("unexpected events %.500q", events)
		}
		return err
	}
	times, err := interleave(300, 1500, run, func() error { return s.runIn(sandbox.ID, "echo hi", "hi\n") })
	if err != nil {
		return err
	}
	atMost(1.2, work, times[0], "`/v1/bash/exec` in the same sandbox", times[1]).print()
	return nil
}

// exchange posts a body, and returns that of a successful reply.
func (s *server) exchange(path string, headers map[string]string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: unexpected reply %d %.500s", path, response.StatusCode, reply)
	}
	return reply, err
}
