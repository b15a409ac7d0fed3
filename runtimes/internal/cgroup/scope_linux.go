package cgroup

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

// scopePatience bounds the wait for systemd.
const scopePatience = 20 * time.Second

// EnterScope asks systemd to move this process to a delegated scope of its own.
// A program started from a terminal needs one: it shares its group with the
// shell, and a plain user may not write to that group.
//
// It does nothing without systemd or version 2, or if the present group will do.
// After an error the process is still in its old group. Call release at exit.
func EnterScope(ctx context.Context) (release func(), err error) {
	own := Own("")
	if _, err := os.Stat("/run/systemd/system"); err != nil || own == "" {
		return func() {}, nil //nolint:nilerr // there is nobody to ask
	}
	if unix.Access(own, unix.W_OK) == nil && (isTop(own) || isAloneIn(own)) {
		return func() {}, nil
	}
	slice, err := sliceFor(own, os.Geteuid())
	if err != nil {
		return func() {}, err
	}
	if release, err = holdSession(); err != nil {
		return func() {}, err
	}
	if err := startScope(ctx, slice); err != nil {
		release()
		return func() {}, fmt.Errorf("asking systemd for a scope: %w", err)
	}
	return release, nil
}

// sliceFor returns the slice in which the user uid should ask for the scope, or
// "" for systemd's default. It refuses if the move would take the process out of
// a system service or from under a limit, since an operator set those up.
func sliceFor(own string, uid int) (string, error) {
	userManager := "/user@" + strconv.Itoa(uid) + ".service/"
	for group := own; group != "/"; group = path.Dir(group) {
		name := path.Base(group)
		switch {
		case strings.HasSuffix(name, ".slice") && uid == 0 && !strings.Contains(group, "/user@"):
			return name, nil
		case strings.HasSuffix(name, ".slice") && strings.Contains(group, userManager):
			return name, nil
		case name == "user-"+strconv.Itoa(uid)+".slice": // the user's own systemd is below it too
			return "", nil
		case strings.HasSuffix(name, ".service") && !strings.Contains(group, "/user@"):
			return "", fmt.Errorf("the server stays in its service %s, which needs Delegate=yes and no other process", name)
		case hasLimit(group):
			return "", fmt.Errorf("the server stays in the cgroup %s, which has a memory or CPU limit", group)
		}
	}
	return "", nil
}

func hasLimit(group string) bool {
	return slices.ContainsFunc([]string{"memory.max", "memory.high", "cpu.max"}, func(name string) bool {
		value := words(group, name)
		return len(value) > 0 && value[0] != "max"
	})
}

// holdSession leaves a process in the present group until this program ends.
// systemd stops a user's scopes once that user's last login session is empty,
// which would end a server that was started with nohup or in the background.
func holdSession() (release func(), err error) {
	if os.Geteuid() == 0 {
		return func() {}, nil // root's scope belongs to the system's systemd
	}
	cmd := exec.Command("/bin/sh", "-c", "read _ # holds the login session for sandhost")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = stdin.Close()
		_ = cmd.Wait() // read fails at the end of its input
	}, nil
}

func startScope(ctx context.Context, slice string) error {
	ctx, cancel := context.WithTimeout(ctx, scopePatience)
	defer cancel()
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) { return dialSystemd(ctx) })
	if err != nil {
		return err
	}
	defer conn.Close()
	properties := []systemd.Property{
		systemd.PropDescription("Sandhost server and its sandboxes"),
		systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "TasksMax", Value: dbus.MakeVariant(uint64(math.MaxUint64))}, // each sandbox has its own limit
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	if slice != "" {
		properties = append(properties, systemd.PropSlice(slice))
	}
	done := make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(ctx, prefix+strings.ToLower(rand.Text()[:8])+".scope", "fail", properties, done); err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("its job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// dialSystemd connects to the private socket of this user's systemd. Unlike the
// session bus it needs no variable, which MCP clients strip, and no further package.
func dialSystemd(ctx context.Context) (*dbus.Conn, error) {
	uid, runtimeDir := strconv.Itoa(os.Geteuid()), "/run"
	if uid != "0" {
		runtimeDir = filepath.Join("/run/user", uid)
	}
	conn, err := dbus.Dial("unix:path="+runtimeDir+"/systemd/private", dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(uid)}); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
