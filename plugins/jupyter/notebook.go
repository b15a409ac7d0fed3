package main

// This file has what [abi.CellOptions] adds to an execute.

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi/pdk"
)

var errCallerGone = errors.New("the caller has gone")

// chooseUser makes the task act as the user that a notebook names.
func (u *turn) chooseUser() error {
	if u.notebook == nil || u.notebook.User == "" {
		return nil
	}
	own, err := u.task.ActAs("user", "")
	if err != nil {
		return err
	}
	chosen, err := u.task.ActAs("user", u.notebook.User)
	u.otherUser = chosen != own
	return err
}

// prepareNotebook sets a new kernel up, and lends it the cell's variables.
func (u *turn) prepareNotebook(c *cell) error {
	t, options := u.task, u.notebook
	c.interruptOnDisconnect = t.Request().Stream
	if options.Setup != "" && !c.kernel.SetUp {
		answer, err := c.kernel.runSilently(t, options.Setup, t.Now().Add(startTimeout))
		if err != nil {
			return err
		} else if answer.Status != statusOK {
			t.AddHint("The kernel's set-up failed, so results may lack some of their forms: " + answer.Evalue + ".")
		}
		if err := save(u.session, func(s *state) { s.Kernel.SetUp = true }); err != nil {
			return err
		}
	}
	if strings.EqualFold(u.session.State.Language, "r") {
		return u.setREnv(c)
	}
	if len(options.Env) == 0 {
		return nil
	} else if u.session.State.Language != python {
		return pdk.Invalid("env", "a %s kernel cannot be given variables for one cell; set them for the sandbox, or in the code", u.session.State.KernelName)
	}
	env, _ := json.Marshal(options.Env) // strings always encode
	code, err := installCode("lend", "shell, "+pythonString(string(env)))
	if err != nil {
		return err
	}
	answer, err := c.kernel.runSilently(t, code, t.Now().Add(startTimeout))
	if err == nil && answer.Status != statusOK {
		return pdk.Invalid("env", "the kernel cannot set the variables: %s", answer.Evalue)
	}
	return err
}

//go:embed env.R
var rEnvFunction string

// setREnv takes the last cell's variables from an R kernel, and gives it this one's.
func (u *turn) setREnv(c *cell) error {
	t, env := u.task, u.notebook.Env
	if len(env) == 0 && !c.kernel.CellEnv {
		return nil
	}
	if err := save(u.session, func(s *state) { s.Kernel.CellEnv = len(env) > 0 }); err != nil {
		return err
	}
	text, _ := json.Marshal(env) // strings always encode
	answer, err := c.kernel.runSilently(t, "("+rEnvFunction+`)("`+base64.StdEncoding.EncodeToString(text)+`")`, t.Now().Add(startTimeout))
	if err == nil && answer.Status != statusOK {
		return pdk.Invalid("env", "the kernel cannot set the variables: %s", answer.Evalue)
	}
	return err
}

// await waits for the kernel's broadcasts. With interruptOnDisconnect it fails with [errCallerGone] once its caller has gone.
func (c *cell) await(text string, timeout time.Duration) error {
	if !c.interruptOnDisconnect {
		return c.kernel.await(c.task, c.kernel.IOPub, text, timeout)
	}
	err := c.kernel.await(c.task, c.kernel.IOPub, text, timeout, c.task.Disconnected())
	if pdk.Gone(err) {
		return errCallerGone // if it was the kernel that went, the interrupt finds that out
	}
	return err
}
