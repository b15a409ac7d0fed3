package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// hostEnv returns env without the paths that a sandbox can change. By PYTHONPATH,
// LD_LIBRARY_PATH, BASH_ENV and their like, a trusted program would load code from them.
func (c *Catalog) hostEnv(env environ) environ {
	namesOne := func(item string) bool {
		words := strings.FieldsFunc(item, func(r rune) bool { return strings.ContainsRune(" \t\"'=,;", r) })
		return slices.ContainsFunc(append(words, item), func(word string) bool {
			i := strings.IndexByte(word, '/') // it may follow an option, as in -I/src
			return i >= 0 && c.untrusted(word[i:])
		})
	}
	safe := make(environ, len(env))
	for i, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		safe[i] = name + "=" + strings.Join(slices.DeleteFunc(strings.Split(value, ":"), namesOne), ":")
	}
	return safe
}

// checkRunnable refuses a program that must not run on the host.
func (c *Catalog) checkRunnable(program string) error {
	if c.untrusted(program) {
		return fmt.Errorf("%s is in the workspace or reached through it, where a sandbox could change what the host then runs", program)
	}
	return nil
}

// probeVersion is [probeVersion] for a program that may be a sandbox's.
func (c *Catalog) probeVersion(ctx context.Context, env environ, program string) (string, error) {
	if err := c.checkRunnable(program); err != nil {
		return "", err
	}
	return probeVersion(ctx, c.hostEnv(env), program)
}

// inspect is [inspect] for a Python that may be a sandbox's.
func (c *Catalog) inspect(ctx context.Context, env environ, path string) (interpreter, error) {
	if err := c.checkRunnable(path); err != nil {
		return interpreter{}, err
	}
	return inspect(ctx, c.hostEnv(env), path)
}
