package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/cli/cli/config/configfile"
	dockerlogins "github.com/docker/cli/cli/config/credentials"
	"github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandhost/sandhost/host/config"
)

// The library's own keychain is not used: it would read files and run
// helpers that a sandbox can have written, and wait for a helper for ever.

// login is what a pull tells a registry of who it is.
type login struct {
	authenticator authn.Authenticator
	// explanation says where it is from, or why there is none, for when the registry refuses it.
	explanation string
}

// teamLogin is that of a team's pulls.
var teamLogin = login{authn.Anonymous, "A team pulls without one; import the image, or ask the operator for a template that has it"}

// findLogin takes a repository's credentials from the first of the server's files that has them.
// Without any the pull is anonymous, so that a broken helper does not keep public images away.
func findLogin(ctx context.Context, cfg *config.Config, repository name.Repository) login {
	exposed, explanation := cfg.SandboxWritable(), ""
	for _, file := range cfg.RegistryLogins() {
		if _, err := os.Stat(file); err != nil {
			continue
		} else if exposed(file) {
			explanation = cmp.Or(explanation, fmt.Sprintf("%s was not read, as a sandbox can write to it", file))
		} else if found, err := readLogin(ctx, cfg, file, repository); err != nil {
			explanation = cmp.Or(explanation, fmt.Sprintf("%s could not be used: %.300v", file, err))
		} else if found != (authn.AuthConfig{}) {
			return login{authn.FromConfig(found), "The login of " + file + " was sent"}
		}
	}
	return login{authn.Anonymous, cmp.Or(explanation, "The server has none for it")}
}

func readLogin(ctx context.Context, cfg *config.Config, path string, repository name.Repository) (none authn.AuthConfig, _ error) {
	text, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer text.Close()
	file := configfile.New(path)
	if err := file.LoadFromReader(unicode.UTF8BOM.NewDecoder().Reader(text)); err != nil {
		return none, errors.New("it is not valid JSON in Docker's form") // err may quote a password
	}
	server, hosts := repository.RegistryStr(), []string{repository.RegistryStr()}
	if server == name.DefaultRegistry {
		server, hosts = authn.DefaultAuthKey, []string{authn.DefaultAuthKey, name.DefaultRegistry, "docker.io"}
	}
	helper := file.CredentialsStore
	for _, host := range hosts {
		helper = cmp.Or(file.CredentialHelpers[host], helper)
	}
	var helperErr error
	if helper != "" {
		var found authn.AuthConfig
		found, helperErr = askHelper(ctx, cfg, helper, server)
		if found != none {
			return found, nil
		}
	}
	for _, host := range hosts {
		// Podman may keep a login for one repository, or for those below a path.
		for key := host + "/" + repository.RepositoryStr(); ; key = key[:strings.LastIndex(key, "/")] {
			entry := file.AuthConfigs[key]
			if key == host {
				entry, _ = dockerlogins.NewFileStore(file).Get(host) // cannot fail
			}
			found := authn.AuthConfig{Username: entry.Username, Password: entry.Password, IdentityToken: entry.IdentityToken, RegistryToken: entry.RegistryToken}
			if found != none {
				return found, nil
			} else if key == host {
				break
			}
		}
	}
	return none, helperErr
}

// askHelper runs a credential helper, with a PATH that has no folder of a sandbox's.
func askHelper(ctx context.Context, cfg *config.Config, helper, server string) (none authn.AuthConfig, _ error) {
	exposed, program := cfg.SandboxWritable(), "docker-credential-"+helper
	folders := slices.DeleteFunc(filepath.SplitList(cfg.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || exposed(dir) })
	at := slices.IndexFunc(folders, func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, program))
		return err == nil && !exposed(filepath.Join(dir, program))
	})
	if at < 0 {
		return none, fmt.Errorf("%s is not on the server's PATH, outside of the folders that a sandbox can write to", program)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(cfg.Images.StallTime))
	defer cancel()
	found, err := client.Get(func(args ...string) client.Program {
		cmd := exec.CommandContext(ctx, filepath.Join(folders[at], program), args...)
		cmd.Dir, cmd.WaitDelay = "/", time.Second
		cmd.Env = append(slices.Clone(cfg.Environ), "PATH="+strings.Join(folders, string(filepath.ListSeparator)))
		return helperProgram{cmd}
	}, server)
	switch {
	case credentials.IsErrCredentialsNotFound(err):
		return none, nil
	case err != nil && ctx.Err() != nil:
		return none, fmt.Errorf("%s gave no answer within images.stall_time", program)
	case err != nil:
		return none, fmt.Errorf("%s failed", program) // err quotes its output, which may hold a secret
	case found.Username == "<token>":
		return authn.AuthConfig{IdentityToken: found.Secret}, nil
	}
	return authn.AuthConfig{Username: found.Username, Password: found.Secret}, nil
}

type helperProgram struct{ *exec.Cmd }

func (p helperProgram) Input(in io.Reader) { p.Stdin = in }
