package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// scripts are the ways in which each handler is tried.
var scripts = []script{{failing: true}, {failing: true, pending: true}, {}, {pending: true}}

func (k *kit) checkUnknownEvent() error {
	return k.checkIgnored("an event of an unknown type", abi.Event{Type: "added_later", Task: 7}, "\x00\xff is no JSON")
}

func (k *kit) checkStrayResult() error {
	return k.checkIgnored("a result for a task that it does not have", abi.Event{Type: abi.EventResult, Task: 7, Pending: 8}, "{\"ok\":{}}\n")
}

func (k *kit) checkIgnored(what string, event abi.Event, payload string) error {
	return k.withRun(script{}, func(r *run) error {
		before := r.calls
		if err := r.deliver(what, event, []byte(payload)); err != nil {
			return err
		}
		if r.calls > before {
			return fmt.Errorf("it made a call on %s, which it must ignore", what)
		}
		return nil
	})
}

func (k *kit) checkUnknownHandler() error {
	return k.withRun(script{}, func(r *run) error {
		t, err := r.complete(unknownJob(true), 0)
		if err != nil {
			return err
		}
		if t.status() < 400 {
			return fmt.Errorf("it replied with status %d to a handler that it cannot have; reply with an error, such as 501", t.status())
		}
		_, err = r.complete(unknownJob(false), 0)
		return err
	})
}

func (k *kit) checkHandler(j job) error {
	for _, s := range scripts {
		err := k.withRun(s, func(r *run) error {
			if _, err := r.complete(j, 0); err != nil {
				return err
			}
			for _, t := range slices.Clone(r.started) {
				if r.lacks(t) {
					return missingHandler(fmt.Sprintf("the module treats %q as it does an unknown handler, but %s names it", t.handler, t.origin))
				}
			}
			return nil
		})
		if _, missing := errors.AsType[missingHandler](err); missing {
			return err
		} else if err != nil {
			return fmt.Errorf("when %v, %w", s, err)
		}
	}
	return nil
}

// missingHandler is a failure that owes nothing to the script.
type missingHandler string

func (m missingHandler) Error() string { return string(m) }

// lacks reports whether the guest did for a task just what it does for an
// unknown handler, as the ABI has no way to list a module's handlers. A task
// that only ends, or that replies with success, proves nothing.
func (r *run) lacks(t *task) bool {
	if len(t.calls) < 2 || t.status() != 0 && t.status() < 400 {
		return false
	}
	control, err := r.complete(unknownJob(t.reply != nil), 0)
	if err != nil {
		r.fault = nil // another check reports it
		return false
	}
	same := func(mine, its []byte) bool {
		return bytes.Equal(mine, bytes.ReplaceAll(its, []byte(control.handler), []byte(t.handler)))
	}
	return slices.EqualFunc(t.calls, control.calls, func(mine, its call) bool {
		return mine.op == its.op && same(mine.args, its.args) && same(mine.payload, its.payload)
	})
}

func (k *kit) checkUnknownFields() error {
	conduct := func(s script) (all []string, err error) {
		err = k.withRun(s, func(r *run) error {
			for _, j := range k.jobs {
				t, err := r.complete(j, 0)
				if err != nil {
					return err
				}
				all = append(all, t.summary())
			}
			return nil
		})
		return all, err
	}
	for _, s := range []script{{failing: true}, {pending: true}} {
		plain, err := conduct(s)
		if err != nil {
			return err
		}
		s.future = true
		future, err := conduct(s)
		if err != nil {
			return fmt.Errorf("with unknown fields in its events and results, %w", err)
		}
		for i, j := range k.jobs {
			if plain[i] != future[i] {
				return fmt.Errorf("handler %q did %s with unknown fields in its events and results, and %s without; a later host may add fields anywhere", j.handler, future[i], plain[i])
			}
		}
	}
	return nil
}

// summary says what a task did, without what may differ from run to run.
func (t *task) summary() string {
	var ops []string
	for _, c := range t.calls {
		if c.op != string(abi.TaskLog) && !slices.Contains(ops, c.op) {
			ops = append(ops, c.op)
		}
	}
	return fmt.Sprintf("[%s; status %d]", strings.Join(ops, ", "), t.status())
}

func (k *kit) checkInterleaving() error {
	const copies = 4
	for _, s := range []script{{pending: true, apart: true}, {failing: true, pending: true, apart: true}} {
		err := k.withRun(s, func(r *run) error {
			for _, j := range slices.Repeat(k.jobs, copies) {
				if _, err := r.start(j, 0); err != nil {
					return err
				}
			}
			return r.finish()
		})
		if err != nil {
			return fmt.Errorf("with %d tasks at once, completed out of order, %w", copies*len(k.jobs), err)
		}
	}
	return nil
}

func (k *kit) checkTime() error {
	if limit := time.Duration(k.opts.Limits.Time); k.slowest > limit/2 {
		return fmt.Errorf("it spent %v on %s, and is stopped at %v; the instance's other tasks wait meanwhile, so leave long work to a process, and sleep with the wait operation",
			k.slowest.Round(time.Millisecond), k.slowestEvent, limit)
	}
	return nil
}
