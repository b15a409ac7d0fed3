// Package network_test tests DNS and TCP from a sandbox, with real clients. It runs in a network
// namespace of its own, where it plays the internet: the name server and every host.
package network_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/test/harness"
)

// The stages of this program, which runs itself again.
const (
	stageVariable = "SANDHOST_TEST_STAGE"
	isolated      = "isolated"
	// noNetfilter runs the arguments as on a kernel without netfilter.
	noNetfilter = "no-netfilter"
)

// isolate routes the addresses of the make-believe internet to loopback. They
// belong to no interface, so the server does not take them for its own.
const isolate = `set -e
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
ip route add local 11.22.33.0/24 dev lo src 127.0.0.1
ip route add local 10.9.8.0/24 dev lo src 127.0.0.1
ip -6 route add local 2a00:1:2::/64 dev lo
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
mount --bind "$0" /etc/resolv.conf
exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`

// notIsolated says why the tests cannot run.
var notIsolated error

func TestMain(m *testing.M) {
	switch os.Getenv(stageVariable) {
	case noNetfilter:
		fmt.Fprintln(os.Stderr, execWithoutNetfilter(os.Args[1:]))
		os.Exit(1)
	case "":
		var code int
		if code, notIsolated = runIsolated(); notIsolated == nil {
			os.Exit(code)
		}
	}
	os.Exit(m.Run())
}

func runIsolated() (code int, err error) {
	dir, err := os.MkdirTemp("", "sandhost-network-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	resolver := filepath.Join(dir, "resolv.conf")
	if err := os.WriteFile(resolver, []byte("nameserver 127.0.0.1\n"), 0o644); err != nil {
		return 0, err
	}
	args := []string{"--mount", "--net", "sh", "-c", isolate, resolver}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-current-user", "--keep-caps"}, args...)
	}
	if output, err := exec.Command("unshare", append(args, "true")...).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	cmd := exec.Command("unshare", append(args, os.Args...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), stageVariable+"="+isolated)
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"} {
		cmd.Env = append(cmd.Env, name+"=")
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func needIsolation(t *testing.T) {
	t.Helper()
	if notIsolated != nil {
		harness.Missing(t, "unshare, ip and a network namespace: %v", notIsolated)
	}
}

// execWithoutNetfilter runs a program for which a netfilter socket fails, as it does where the kernel has none.
func execWithoutNetfilter(argv []string) error {
	const load, equals, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const call, firstArgument, thirdArgument = 0, 16, 32
	filter := []unix.SockFilter{
		{Code: load, K: call}, {Code: equals, K: unix.SYS_SOCKET, Jf: 5},
		{Code: load, K: firstArgument}, {Code: equals, K: unix.AF_NETLINK, Jf: 3},
		{Code: load, K: thirdArgument}, {Code: equals, K: unix.NETLINK_NETFILTER, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	if os.Geteuid() != 0 {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errors.Join(errors.New("seccomp"), errno)
	}
	return syscall.Exec(argv[0], argv, os.Environ())
}
