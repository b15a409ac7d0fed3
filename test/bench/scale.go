package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"time"
)

// cost is what some work took, and what it has added to the server and all below it.
type cost struct {
	time      time.Duration
	megabytes float64
}

func (s *server) costOf(work func() error) (c cost, err error) {
	used := func() (float64, error) {
		time.Sleep(settleTime)
		own, err := s.residentMB()
		children, unread := descendantsMB(strconv.Itoa(s.cmd.Process.Pid))
		if errors.Is(unread, fs.ErrPermission) {
			unread = errors.New("only root can measure the memory of sandboxes")
		}
		return own + children, errors.Join(err, unread)
	}
	before, err := used()
	if err != nil {
		return c, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return c, err
	}
	c.time = time.Since(began)
	after, err := used()
	c.megabytes = max(0, after-before)
	return c, err
}

// scaled is a row for the costs of some work and of ten times as much.
func scaled(work string, costs [2]cost) row {
	// Linear growth gives ten, and single runs vary. Less memory than this is the collector's whim.
	const limit, noise = 12, 5
	times, memory := ratio(costs[1].time, costs[0].time), costs[1].megabytes/max(costs[0].megabytes, noise)
	text := func(c cost) string { return fmt.Sprintf("%s, %+.0f MB", timeText(c.time), c.megabytes) }
	return row{
		work: work, ours: text(costs[1]), beside: "A tenth: " + text(costs[0]),
		result: fmt.Sprintf("%.1f× the time", times), goal: fmt.Sprintf("at most %d×", limit), missed: times > limit || memory > limit,
	}
}

// tenTimes does each kind of work on two new servers, at a usual size and at ten times that.
func tenTimes(b *bench) error {
	for _, kind := range []struct {
		name  string
		usual int
		do    func(*server, int) error
	}{
		{"sessions with a command each, from %d", 200, manySessions},
		{"files written, then searched, from %d", 1000, manyFiles},
		{"output of one command, from %d MB", 6, muchOutput},
	} {
		var costs [2]cost
		for i, size := range []int{kind.usual, 10 * kind.usual} {
			ours, err := b.sandhost("none", "[plugins.bash.config]\nmax_sessions = 10000\n")
			if err == nil {
				err = kind.do(ours, 1) // which loads the plugin
			}
			if err == nil {
				costs[i], err = ours.costOf(func() error { return kind.do(ours, size) })
			}
			if err != nil {
				return err
			}
			ours.stop()
		}
		scaled("Ten times the "+fmt.Sprintf(kind.name, kind.usual), costs).print()
	}
	return nil
}

func manySessions(s *server, count int) error {
	return spread(1, count, func(i int) error {
		return s.post(context.Background(), "/v1/bash/exec", fmt.Sprintf(`{"session_id":"s%d","command":"echo %[1]d"}`, i), fmt.Sprintln(i))
	})
}

func manyFiles(s *server, count int) error {
	ctx := context.Background()
	if err := spread(1, count, func(i int) error {
		return s.call(ctx, http.MethodPost, "/v1/file/write", fmt.Sprintf(`{"file":"tree/%d.txt","content":"of %d, this is %[1]d\n"}`, i, count), nil)
	}); err != nil {
		return err
	}
	var found struct {
		Matches []struct{} `json:"matches"`
	}
	err := s.call(ctx, http.MethodPost, "/v1/file/grep", fmt.Sprintf(`{"path":"tree","pattern":"of %d, this is 0$"}`, count), &found)
	if err == nil && len(found.Matches) != 1 {
		err = fmt.Errorf("a search for one line found %d", len(found.Matches))
	}
	return err
}

func muchOutput(s *server, megabytes int) error {
	var got result
	body := fmt.Sprintf(`{"command":"yes 0123456789abcdefghijklmnopqrstuvwxyz | head -c %d000000","max_output_length":0}`, megabytes)
	err := s.call(context.Background(), http.MethodPost, "/v1/bash/exec", body, &got)
	if err == nil && len(got.Stdout) != megabytes*1e6 {
		err = fmt.Errorf("%d MB of output came as %d bytes", megabytes, len(got.Stdout))
	}
	return err
}
