package main

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// A command that ends within quickTime, with little output, gets its whole stream as one reply.
const (
	quickTime   = 15 * time.Millisecond
	quickOutput = 32 << 10
)

func init() {
	streaming("process_start", startProcess)
	pdk.Subscription("process_forget", func(t *pdk.Task, key abi.KeyArgs, _ abi.Fired) error {
		_, err := pdk.Do(t, abi.StoreDelete, key)
		return err
	})
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// environment returns the command's variables, with what a login shell's profiles need to know.
func (c processConfig) environment(who account) map[string]string {
	env := map[string]string{}
	if who.StandIn {
		env["HOME"] = who.Home
	}
	maps.Copy(env, c.Envs)
	if !slices.Contains(c.Args, "-l") {
		return env
	}
	if !who.Image && slices.Contains(c.Args, "-c") {
		// The host's /etc/profile is for logins to the host, and takes longer than most commands.
		env["SANDHOST_SKIP_HOST_PROFILE"] = "1"
	} else if who.Image && c.Envs["PATH"] != "" {
		env["E2B_COMMAND_PATH"] = c.Envs["PATH"] // see user.sh
	}
	return env
}

type processPTY struct {
	Size abi.Size `json:"size"`
}

type processStartInput struct {
	Process processConfig `json:"process"`
	PTY     *processPTY   `json:"pty"`
	Tag     string        `json:"tag"`
	Stdin   bool          `json:"stdin"`
}

func startProcess(t *pdk.Task, in processStartInput) error {
	s, err := openEnvd(t)
	if err != nil {
		return err
	}
	p, err := spawnProcess(t, s, in)
	if err != nil {
		return err
	}
	if in.PTY == nil && !in.Stdin {
		fired, err := t.Wait(quickTime, p.Exited(),
			abi.Condition{When: abi.WhenOutput, Handle: p.Stdout.Handle, Offset: quickOutput, As: abi.AsRaw},
			abi.Condition{When: abi.WhenOutput, Handle: p.Stderr.Handle, Offset: quickOutput, As: abi.AsRaw})
		// If the client has gone, the command runs on, and is listed.
		if ended := fired.Proc; err == nil && ended != nil && processFailure(*ended) == nil &&
			ended.Stdout.Start+ended.Stderr.Start == 0 && ended.Stdout.End+ended.Stderr.End <= quickOutput {
			return replyEnded(t, *ended)
		}
	}
	record := processRecord{Handle: p.Handle, Terminal: in.PTY != nil}
	if err := registerProcess(t, s, p, record, processInfo{PID: p.PID, Config: in.Process, Tag: in.Tag}); err != nil {
		_ = t.Close(p.Handle) // nobody could find it
		return err
	}
	return followProcess(t, p.Proc, resumePoint{Process: record}, 0)
}

func spawnProcess(t *pdk.Task, s *envdSession, in processStartInput) (*pdk.Process, error) {
	config := in.Process
	if config.Cmd == "" {
		return nil, rpcInvalid("process.cmd is empty")
	}
	who, err := s.State.find(t, t.Request().User)
	if err != nil {
		return nil, err
	}
	args := abi.SpawnArgs{Args: config.Args, Env: config.environment(who), User: who.spawnAs(), Owner: s.Handle, OpenStdin: in.Stdin}
	args.Label = strings.Join(append([]string{config.Cmd}, config.Args...), " ")
	if args.Dir, err = who.resolve(config.Cwd); err != nil {
		return nil, err
	}
	// As in envd, the call's timeout is the process's too, even after the client has left.
	if args.Timeout, err = rpcTimeout(t); err != nil {
		return nil, err
	}
	if in.PTY != nil {
		args.Terminal, args.OpenStdin, args.Resident = &in.PTY.Size, true, true
	}
	if n := len(config.Args); n > 1 && config.Args[n-2] == "-c" {
		args.Label = config.Args[n-1]
	}
	if config.Cmd == "/bin/bash" {
		args.Family = abi.FamilyBash
	} else {
		args.Runtime, args.Args = "sh", append([]string{"-c", `exec "$@"`, "sh", config.Cmd}, config.Args...)
	}
	p, err := t.Spawn(args, nil)
	if args.Family != "" && abi.CodeOf(err) == abi.CodeUnavailable { // the image has no bash
		args.Family, args.Runtime = "", "sh"
		p, err = t.Spawn(args, nil)
	}
	if abi.CodeOf(err) == abi.CodeNotFound {
		if _, missing := t.Stat(args.Dir); abi.CodeOf(missing) == abi.CodeNotFound {
			return nil, rpcInvalid("cwd '%s' does not exist", args.Dir)
		}
	}
	return p, err
}

// registerProcess lets later calls find a process by its pid, for as long as it runs.
func registerProcess(t *pdk.Task, s *envdSession, p *pdk.Process, record processRecord, info processInfo) error {
	key := abi.KeyArgs{Owner: s.Handle, Key: strconv.Itoa(p.PID)}
	err := putRecord(t, abi.PutArgs{Owner: p.Handle, Key: processInfoKey}, info)
	if err == nil {
		err = putRecord(t, abi.PutArgs{Owner: key.Owner, Key: key.Key}, record)
	}
	if err == nil {
		_, err = t.Subscribe(abi.SubscribeArgs{Handler: "process_forget", For: []abi.Condition{p.Exited()}, Owner: s.Handle}, key)
	}
	return err
}
