package catalog

import "context"

func (c *Catalog) bashRuntimes(ctx context.Context, l *layout) []Runtime {
	path := c.locate(l.dirs, "bash")
	if path == "" {
		return nil
	}
	r := Runtime{Name: "bash", Family: Bash, Default: true, Command: []string{path}}
	var err error
	if r.Version, err = c.probeVersion(ctx, l.env, path); err != nil {
		r.Problem = err.Error() + "; reinstall bash"
	}
	return []Runtime{r}
}
