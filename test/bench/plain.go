package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// plainMode is the argument with which this program is the baseline server.
const plainMode = "-plain"

// servePlain is the least that a Go server can do for /v1/bash/exec.
func servePlain() error {
	bash, err := exec.LookPath("bash")
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "serving url=http://%s\n", listener.Addr())
	mux := http.NewServeMux()
	mux.HandleFunc("/stdin", plainStdin)
	mux.HandleFunc("/download", plainDownload)
	mux.HandleFunc("/v1/bash/exec", func(w http.ResponseWriter, r *http.Request) {
		var in struct {
			Command string `json:"command"`
		}
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var stdout, stderr strings.Builder
		cmd := exec.Command(bash, "-c", in.Command)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		_ = cmd.Run() // the exit code tells
		_ = json.NewEncoder(w).Encode(reply{Success: true, Data: result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}})
	})
	return http.Serve(listener, mux)
}
