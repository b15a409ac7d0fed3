package config

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecordsAreHeededWithAnotherEnvironmentOrUser(t *testing.T) {
	home, project, owners := t.TempDir(), t.TempDir(), t.TempDir()
	t.Cleanup(func() { userByName, userByID = user.Lookup, user.LookupId })
	userByID = func(string) (*user.User, error) { return &user.User{HomeDir: owners}, nil }
	userByName = func(name string) (*user.User, error) {
		if name != "ann" {
			return nil, errors.New("unknown")
		}
		return &user.User{HomeDir: home}, nil
	}
	elsewhere := func(home string, more ...string) []string {
		return append(more, "HOME="+home, "XDG_STATE_HOME="+t.TempDir(), "XDG_DATA_HOME="+t.TempDir())
	}
	t.Chdir(project)
	first, err := Load(testLevels, Flags{Workspace: project}, elsewhere(home))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(first.RecordWorkspace(), os.WriteFile(filepath.Join(project, DefaultFile), []byte(`sandbox.isolation = "none"`), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(testLevels, Flags{}, elsewhere(t.TempDir(), "SUDO_USER=bob")); err != nil {
		t.Errorf("with no record in reach: %v", err)
	}
	refused := func(environ []string) {
		t.Helper()
		if _, err := Load(testLevels, Flags{}, environ); err == nil || !strings.Contains(err.Error(), "refusing the configuration") {
			t.Errorf("%q gave %v", environ, err)
		}
	}
	refused([]string{"HOME=" + home})
	refused(elsewhere(home))
	refused(elsewhere(t.TempDir(), "SUDO_USER=ann"))
	refused(elsewhere(t.TempDir(), "SUDO_HOME="+home))
	owners = home
	refused(elsewhere(t.TempDir()))
}
