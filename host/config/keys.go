package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// defaultServiceAccount is where Kubernetes mounts a pod's credentials.
const defaultServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount"

var secretName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)

// applyKeysEnvironment settles where the teams' keys are kept.
func (c *Config) applyKeysEnvironment() error {
	a := &c.Auth
	a.KeysFile = cmp.Or(c.absolute(strings.TrimSpace(c.Getenv("SANDHOST_KEYS_FILE")), ""), a.KeysFile)
	a.KeysSecret = cmp.Or(strings.TrimSpace(c.Getenv("SANDHOST_KEYS_SECRET")), a.KeysSecret)
	switch {
	case a.KeysSecret == "":
	case a.KeysFile != "":
		return errors.New("auth.keys_file (SANDHOST_KEYS_FILE) and auth.keys_secret (SANDHOST_KEYS_SECRET) are both set; keys are kept in one place")
	case !secretName.MatchString(a.KeysSecret):
		return fmt.Errorf(`auth.keys_secret (SANDHOST_KEYS_SECRET): %q is not the name of a Secret, such as "sandhost-keys"`, a.KeysSecret)
	}
	return nil
}

// KubernetesAPI returns the address of the API server, as a pod is told it.
func (c *Config) KubernetesAPI() (host, port string) {
	return c.Getenv("KUBERNETES_SERVICE_HOST"), c.Getenv("KUBERNETES_SERVICE_PORT")
}

// keysPath returns what a sandbox must not see of the keys: their file, or the credentials that can change their Secret.
func (a Auth) keysPath() string {
	if a.KeysSecret != "" {
		return a.ServiceAccountDir
	}
	return a.KeysFile
}
