package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const directClient = "A direct ZeroMQ client"

// executor runs a cell that has one output, and returns that decoded.
type executor func(code string) (mimeBundle, error)

// session returns the executor of a Jupyter session.
func (s *server) session(id string) executor {
	return func(code string) (mimeBundle, error) {
		body, _ := json.Marshal(map[string]string{"session_id": id, "code": code}) // strings always encode
		var got struct {
			Status  string `json:"status"`
			Outputs []struct {
				Data mimeBundle `json:"data"`
			} `json:"outputs"`
		}
		if err := s.call(context.Background(), http.MethodPost, "/v1/jupyter/execute", string(body), &got); err != nil {
			return nil, err
		}
		if got.Status != "ok" || len(got.Outputs) != 1 {
			return nil, fmt.Errorf("a cell ended with status %q and %d outputs", got.Status, len(got.Outputs))
		}
		return got.Outputs[0].Data, nil
	}
}

// cell is code, and what its output must hold.
type cell struct{ code, mediaType, want string }

func arithmetic() cell { return cell{"6 * 7", "text/plain", "42"} }

func (c cell) on(execute executor) func() error {
	return func() error {
		got, err := execute(c.code)
		if err == nil && got[c.mediaType] != c.want {
			err = fmt.Errorf("%s gave %.200q", c.code, got)
		}
		return err
	}
}

// imageCells returns a cell that loads an image of 5 MB, and one that displays
// it. Drawing it would only add the same time to every side.
func imageCells(dir string) (load, show cell, err error) {
	image := make([]byte, 5e6)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image) // never fails
	encoded, file := base64.StdEncoding.EncodeToString(image), filepath.Join(dir, "image")
	load = cell{fmt.Sprintf("image = open(%q).read(); len(image)", file), "text/plain", fmt.Sprint(len(encoded))}
	show = cell{`display({"image/png": image}, raw=True)`, "image/png", encoded}
	return load, show, os.WriteFile(file, []byte(encoded), 0o600)
}

func jupyterExecute(b *bench) error {
	const smallWork, imageWork = "A warm Jupyter execute, median", "One with a 5 MB image"
	if _, err := b.kernelCommand(""); err != nil {
		skipped(smallWork, err.Error()).print()
		skipped(imageWork, err.Error()).print()
		return nil
	}
	s, err := b.homeless("[plugins.jupyter.config]\nspare = false\n")
	if err != nil {
		return err
	}
	direct, err := b.directKernel()
	if err != nil {
		return err
	}
	load, show, err := imageCells(b.dir)
	if err != nil {
		return err
	}
	ours := s.session("warm")
	err = errors.Join(load.on(ours)(), load.on(direct.execute)())
	// Each peer has its own rounds, as jupyter_server is too slow for many.
	stock, absent := b.jupyterServerKernel()
	if absent == nil {
		err = errors.Join(err, load.on(stock.execute)())
	} else if !errors.Is(absent, errNoJupyterServer) {
		return absent
	}
	if err != nil {
		return err
	}
	for _, each := range []struct {
		work                string
		cell                cell
		limit               float64
		rounds, stockRounds int
	}{{smallWork, arithmetic(), 1.25, 300, 15}, {imageWork, show, 1.5, 9, 3}} {
		times, err := interleave(each.rounds/5, each.rounds, each.cell.on(ours), each.cell.on(direct.execute))
		if err != nil {
			return err
		}
		atMost(each.limit, each.work, times[0], directClient, times[1]).print()
		if absent != nil {
			skipped("The same", absent.Error()).print()
			continue
		}
		if times, err = interleave(1, each.stockRounds, each.cell.on(ours), each.cell.on(stock.execute)); err != nil {
			return err
		}
		compared("The same", times[0], "jupyter_server", times[1]).print()
	}
	return nil
}

// awaitSpare returns when a spare kernel is ready.
func (s *server) awaitSpare() error {
	return retry(func() error {
		var info struct {
			Ready bool `json:"spare_ready"`
		}
		if err := s.call(context.Background(), http.MethodGet, "/v1/jupyter/info", "", &info); err != nil || info.Ready {
			return err
		}
		time.Sleep(20 * time.Millisecond) // asking all the time would slow its start
		return errors.New("no spare kernel was started")
	})
}

func firstResult(b *bench) error {
	const work = "A new Python session's first result, with a spare ready"
	if _, err := b.kernelCommand(""); err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	s, err := b.homeless("")
	if err == nil {
		err = s.awaitSpare()
	}
	if err != nil {
		return err
	}
	times, err := interleaveTimed(1, 5, func() (time.Duration, error) {
		began := time.Now()
		err := arithmetic().on(s.session("new"))()
		took := time.Since(began)
		if err == nil {
			// The next spare must not be starting in the baseline's time.
			err = errors.Join(s.call(context.Background(), http.MethodDelete, "/v1/jupyter/sessions/new", "", nil), s.awaitSpare())
		}
		return took, err
	}, func() (time.Duration, error) {
		began := time.Now()
		k, err := b.directKernel()
		if err != nil {
			return 0, err
		}
		defer kill(k.cmd)
		err = arithmetic().on(k.execute)()
		return time.Since(began), err
	})
	if err == nil {
		faster(10, work, times[0], "Starting ipykernel", times[1]).print()
	}
	return err
}
