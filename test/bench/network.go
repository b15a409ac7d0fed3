package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
)

// gatewayDownload has curl fetch from a server on the host's loopback, by a name and with no proxy.
func gatewayDownload(b *bench) error {
	const work, name = "1 GB downloaded through the gateway", "download.localhost"
	if _, err := exec.LookPath("curl"); err != nil {
		skipped(work, "curl is not installed").print()
		return nil
	}
	piece := make([]byte, transferPiece)
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(transferSize))
		for range transferSize / transferPiece {
			_, _ = w.Write(piece) // the count tells
		}
	}))
	defer source.Close()
	ours, err := b.sandhost("namespace", fmt.Sprintf("[sandbox.network]\nprivate = [%q]\n", name))
	if err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	// The name goes through getent, since curl takes any below localhost for 127.0.0.1.
	const curl = "curl -sS --noproxy '*' -o /dev/null -w '%%{size_download}' http://%s:%d/"
	port := source.Listener.Addr().(*net.TCPAddr).Port
	times, err := interleave(1, 5, func() error {
		return ours.runIn("default", fmt.Sprintf(curl, "$(getent ahostsv4 "+name+" | awk 'NR == 1 {print $1}')", port), strconv.Itoa(transferSize))
	}, func() error {
		printed, _ := exec.Command("sh", "-c", fmt.Sprintf(curl, "127.0.0.1", port)).CombinedOutput() // the count tells
		if string(printed) != strconv.Itoa(transferSize) {
			return fmt.Errorf("curl printed %.200q", printed)
		}
		return nil
	})
	if err == nil {
		atMost(3, work, times[0], "curl on loopback", times[1]).print()
	}
	return err
}
