package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/abi"
)

const (
	transferPiece = 250_000
	transferSize  = 4000 * transferPiece
	// counter takes the input on both servers.
	counter = "wc -c"
)

// plainStdin is the least that a Go server can do to feed a command.
func plainStdin(w http.ResponseWriter, r *http.Request) {
	cmd := exec.Command("bash", "-c", counter)
	cmd.Stdin = r.Body
	out, _ := cmd.Output() // the count tells
	_, _ = w.Write(out)
}

// plainDownload serves a file of the working directory, by sendfile where there is one.
func plainDownload(w http.ResponseWriter, r *http.Request) {
	http.ServeFile(w, r, filepath.Base(r.URL.Query().Get("path")))
}

func checkCount(printed []byte) error {
	if strings.TrimSpace(string(printed)) != strconv.Itoa(transferSize) {
		return fmt.Errorf("%s printed %.200q for %d bytes", counter, printed, transferSize)
	}
	return nil
}

// filler is an endless source that costs nothing: it leaves the buffer as it is.
type filler struct{}

func (filler) Read(p []byte) (int, error) { return len(p), nil }

func (s *server) postStdin() error {
	request, err := http.NewRequest(http.MethodPost, s.url+"/stdin", io.LimitReader(filler{}, transferSize))
	if err != nil {
		return err
	}
	request.ContentLength = transferSize
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	printed, err := io.ReadAll(response.Body)
	return errors.Join(err, checkCount(printed))
}

// streamStdin feeds a command over /v1/bash/ws, and keeps to its window.
func (b *bench) streamStdin(s *server) error {
	var command struct {
		Session string `json:"session_id"`
		Command string `json:"command_id"`
	}
	if err := s.call(context.Background(), http.MethodPost, "/v1/bash/exec", `{"command":"`+counter+`","async_mode":true}`, &command); err != nil {
		return err
	}
	conn, err := b.dial(s.url+"/v1/bash/ws?session_id="+command.Session+"&command_id="+command.Command, nil)
	if err != nil {
		return err
	}
	var sent, taken int64
	var printed []byte
	for message := make([]byte, abi.HeadSize+transferPiece); ; {
		for ; sent < transferSize && sent+transferPiece-taken <= abi.StdinWindow; sent += transferPiece {
			channel := byte(abi.ChannelStdin)
			if sent+transferPiece == transferSize {
				channel = abi.ChannelEOF
			}
			abi.AppendHead(message[:0], channel, sent)
			if err := conn.WriteMessage(websocket.BinaryMessage, message); err != nil {
				return err
			}
		}
		kind, answer, err := conn.ReadMessage()
		if err != nil {
			return err
		}
		if kind == websocket.TextMessage {
			var exit struct {
				Code *int `json:"exit_code"`
			}
			if json.Unmarshal(answer, &exit) != nil || exit.Code == nil || *exit.Code != 0 {
				return fmt.Errorf("%s ended with %s", counter, answer)
			}
			return checkCount(printed)
		}
		switch channel, offset, data, _ := abi.CutHead(answer); channel {
		case abi.ChannelStdin:
			taken = offset
		case abi.ChannelStdout:
			printed = append(printed, data...)
		}
	}
}

// checksum reads all of r.
func checksum(r io.Reader) (uint32, error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	n, err := io.CopyBuffer(sum, struct{ io.Reader }{r}, make([]byte, 256<<10))
	if err == nil && n != transferSize {
		err = fmt.Errorf("got %d bytes of %d", n, transferSize)
	}
	return sum.Sum32(), err
}

// bigFile makes a file that is mostly holes, so that no write-back disturbs the
// measurement. Taking its checksum brings it into the page cache.
func bigFile(name string) (uint32, error) {
	f, err := os.Create(name)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	for end := int64(transferSize); end > 0; end -= 4 * transferPiece {
		if _, err := f.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(end)), end-8); err != nil {
			return 0, err
		}
	}
	return checksum(f)
}

func (s *server) download(route, name string, want uint32) func() error {
	return func() error {
		response, err := s.client.Get(s.url + route + "?path=" + url.QueryEscape(name))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if got, err := checksum(response.Body); err != nil || got != want {
			return errors.Join(fmt.Errorf("%s answered %s, and not with the file", route, response.Status), err)
		}
		return nil
	}
}

func transfers(b *bench) error {
	ours, err := b.sandhost("none", "")
	if err != nil {
		return err
	}
	plain, err := b.plain()
	if err != nil {
		return err
	}
	if err := ours.echo(); err != nil {
		return err
	}
	times, err := interleave(0, 3, func() error { return b.streamStdin(ours) }, plain.postStdin)
	if err != nil {
		return err
	}
	atMost(1.5, "1 GB through a command's stdin", times[0], plainHandler, times[1]).print()

	name := filepath.Join(b.dir, "big")
	sum, err := bigFile(name)
	if err != nil {
		return err
	}
	if times, err = interleave(1, 3, ours.download("/v1/file/download", name, sum), plain.download("/download", name, sum)); err == nil {
		atMost(1.5, "1 GB through a file download", times[0], plainHandler, times[1]).print()
	}
	return err
}
