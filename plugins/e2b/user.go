package main

import (
	"cmp"
	_ "embed"
	"path"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

//go:embed user.sh
var addUserScript string

// printDefaults prints the variables by which a template names its user and working directory.
const printDefaults = `printf '%s\n%s' "$E2B_DEFAULT_USER" "$E2B_DEFAULT_WORKDIR"`

// rootIDs names root in a way that only a sandbox with an image knows.
const rootIDs = "0:0"

// account is the user of a request.
type account struct {
	Name string `json:"name"`
	Home string `json:"home"`
	// Dir is where a command runs that names no directory.
	Dir string `json:"dir"`
	// Image says that the sandbox has an image, and so other users too.
	Image bool `json:"image"`
	// StandIn says that the account stands in for [defaultUser], whose home it has instead of its own.
	StandIn bool `json:"stand_in,omitempty"`
}

// spawnAs is the account as [abi.SpawnArgs.User] and [abi.FileChange.Owner] take it.
func (a account) spawnAs() string {
	if !a.Image {
		return ""
	}
	return a.Name
}

// resolve makes a path absolute as envd does: from the user's home. The empty one is the working directory.
func (a account) resolve(name string) (string, error) {
	switch {
	case strings.Contains(name, "\x00"):
		return "", rpcInvalid("the path %.256q has a NUL", name)
	case name == "":
		return a.Dir, nil
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(a.Home, name[1:]), nil
	case name[0] == '~':
		return "", rpcInvalid("%.256q names another user's home, which is not supported; write ./ before a name that starts with ~", name)
	case path.IsAbs(name):
		return path.Clean(name), nil
	}
	return path.Join(a.Home, name), nil
}

// envdState is what the plugin finds out about a sandbox once, after each start of it.
type envdState struct {
	// Default has no name until then.
	Default account `json:"default"`
	// Workdir is the template's working directory, if it names one.
	Workdir string `json:"workdir,omitempty"`
}

// envdSession owns a sandbox's commands.
type envdSession = pdk.Session[envdState]

func openEnvd(t *pdk.Task) (*envdSession, error) {
	s, err := pdk.OpenSession(t, abi.OpenArgs{Kind: "envd", Name: "commands", Create: &abi.NewSession{}}, envdState{})
	if err != nil || s.State.Default.Name != "" {
		return s, err
	}
	lock, err := s.Lock("prepare", 0)
	if err != nil {
		return nil, err
	}
	if s.State.Default.Name == "" {
		state, err := prepareSandbox(t)
		if err == nil {
			err = s.Update(func(old *envdState) { *old = state })
		}
		if err != nil {
			return nil, err
		}
	}
	return s, t.Close(lock)
}

// lookUpUser leaves the task acting as the sandbox's own user.
func lookUpUser(t *pdk.Task, name string) (abi.Account, error) {
	found, err := pdk.Do(t, abi.TaskUser, abi.UserArgs{User: name})
	if err == nil && name != "" {
		_, err = pdk.Do(t, abi.TaskUser, abi.UserArgs{})
	}
	return found, err
}

// prepareSandbox finds the default user, and first adds it to an image that lacks it.
func prepareSandbox(t *pdk.Task) (envdState, error) {
	own, err := lookUpUser(t, "")
	if err != nil {
		return envdState{}, err
	}
	if _, err := lookUpUser(t, rootIDs); abi.CodeOf(err) == abi.CodeInvalid {
		return envdState{Default: account{Name: own.Name, Home: own.Home, Dir: own.Home}}, nil
	} else if err != nil {
		return envdState{}, err
	}
	user, workdir, err := addUser(t)
	if err != nil {
		return envdState{}, err
	}
	found, err := lookUpUser(t, cmp.Or(user, defaultUser))
	if abi.CodeOf(err) == abi.CodeInvalid && user == "" {
		// The image has no sh, or the server has only one uid to give.
		standIn := account{Name: own.Name, Home: defaultHome, Dir: cmp.Or(workdir, defaultHome), Image: true, StandIn: true}
		return envdState{Default: standIn, Workdir: workdir}, nil
	}
	return envdState{Default: account{Name: found.Name, Home: found.Home, Dir: cmp.Or(workdir, found.Home), Image: true}, Workdir: workdir}, err
}

// addUser runs [addUserScript], and returns the template's defaults, which may be empty.
func addUser(t *pdk.Task) (user, workdir string, _ error) {
	// A client that leaves must not cut the script short.
	if err := t.Detach(); err != nil {
		return "", "", err
	}
	const timeout = 60_000
	p, err := t.Spawn(abi.SpawnArgs{Runtime: "sh", Args: []string{"-c", addUserScript + printDefaults}, User: rootIDs, Dir: "/", Timeout: timeout}, nil)
	if code := abi.CodeOf(err); code == abi.CodeNotFound || code == abi.CodeUnavailable {
		return "", "", nil
	} else if err == nil {
		err = p.Wait(0)
	}
	if err != nil {
		return "", "", err
	}
	if p.ExitCode != 0 || p.TimedOut {
		cause, _ := t.ReadLog(p.Stderr.Handle, 0, p.Stderr.End) // the failure is reported even without it
		if p.TimedOut {
			cause = []byte("it took more than a minute")
		}
		return "", "", abi.Errorf(abi.CodeConflict, "cannot set up the user %q in the sandbox's image: %.1000s", defaultUser, strings.TrimSpace(string(cause)))
	}
	output, err := t.ReadLog(p.Stdout.Handle, 0, p.Stdout.End)
	user, workdir, _ = strings.Cut(string(output), "\n")
	return user, workdir, err
}

// findUser returns the user of that name, or for "" the default one.
func findUser(t *pdk.Task, name string) (account, error) {
	s, err := openEnvd(t)
	if err != nil {
		return account{}, err
	}
	return s.State.find(t, name)
}

func (s envdState) find(t *pdk.Task, name string) (account, error) {
	switch {
	case name == "" || name == s.Default.Name || name == defaultUser && (!s.Default.Image || s.Default.StandIn):
		return s.Default, nil
	case !s.Default.Image:
		code := "unauthenticated"
		if name == "root" {
			code = "invalid_argument"
		}
		return account{}, rpcErrorf(code, "this sandbox has no image, so its only user is %q and it cannot be %.64q; "+
			"create the sandbox from an image, or set one in the server's default template (see docs/e2b.md)", s.Default.Name, name)
	}
	found, err := lookUpUser(t, name)
	if abi.CodeOf(err) == abi.CodeInvalid {
		err = rpcErrorf("unauthenticated", "invalid username: %v", err)
	}
	return account{Name: name, Home: found.Home, Dir: cmp.Or(s.Workdir, found.Home), Image: true}, err
}

// filesUser is [findUser] for a call on files. As in envd, that has root's rights:
// the user only says where paths start, and who owns what is made.
func filesUser(t *pdk.Task, name string) (account, error) {
	who, err := findUser(t, name)
	if err == nil && who.Image {
		_, err = pdk.Do(t, abi.TaskUser, abi.UserArgs{User: rootIDs})
	}
	return who, err
}
