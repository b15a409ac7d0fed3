package catalog

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
)

// Doctor checks bash, each Python and kernel, Node and npm, and the custom runtimes.
func (c *Catalog) Doctor(ctx context.Context) []runtimes.Finding {
	findings := slices.Concat(parallel([]Family{Bash, Python, Kernel, Node, Custom}, func(family Family) []runtimes.Finding {
		return c.checkFamily(ctx, family)
	})...)
	if err := ctx.Err(); err != nil {
		return []runtimes.Finding{{Name: "runtimes", Detail: "the checks did not finish: " + err.Error(), Fix: "run `sandhost doctor` again"}}
	}
	if c.root != "" {
		if err := c.checkFormat(); err != nil {
			findings = append(findings, failed("python environments", err.Error()))
		}
	}
	return findings
}

func (c *Catalog) checkFamily(ctx context.Context, family Family) []runtimes.Finding {
	found := c.List(ctx, family)
	if len(found) == 0 && family != Custom {
		return []runtimes.Finding{{Name: string(family), Detail: "not found", Fix: installHint(family, "")}}
	}
	var findings []runtimes.Finding
	for _, r := range found {
		name := r.Name
		if family == Kernel || family == Custom {
			name = string(family) + " " + name
		}
		if r.Problem != "" {
			f := failed(name, r.Problem)
			f.OK = c.optional(r)
			f.Absent = f.OK
			findings = append(findings, f)
			continue
		}
		detail := strings.TrimSpace(r.Version + " " + slices.Concat(r.Compile, r.Command)[0])
		if r.Default {
			detail += " (default)"
		}
		findings = append(findings, runtimes.Finding{Name: name, Detail: detail, OK: true})
	}
	if family == Node {
		findings = append(findings, c.checkNpm(ctx, found[0]))
	}
	return findings
}

// optional reports whether r is a Python that nobody has asked for.
func (c *Catalog) optional(r Runtime) bool {
	m := pythonCommand.FindStringSubmatch(r.Name)
	if m == nil || r.Default || slices.Contains(usualMinors(), m[1]) {
		return false
	}
	_, private := c.currentLayout().bases[m[1]]
	return !private && !slices.ContainsFunc(c.configured, func(entry Runtime) bool { return entry.Name == r.Name })
}

func (c *Catalog) checkNpm(ctx context.Context, node Runtime) runtimes.Finding {
	path := cmp.Or(node.Env["PATH"], c.Path())
	npm := c.locate(filepath.SplitList(path), "npm")
	if npm == "" {
		return runtimes.Finding{Name: "npm", Detail: "not found", Fix: "install npm (apt-get install npm)"}
	}
	version, err := c.probeVersion(ctx, c.env.with("PATH="+path), npm)
	if err != nil {
		return runtimes.Finding{Name: "npm", Detail: err.Error(), Fix: "reinstall npm"}
	}
	return runtimes.Finding{Name: "npm", Detail: version + " " + npm, OK: true}
}

// failed splits a message of the form "cause; fix".
func failed(name, problem string) runtimes.Finding {
	i := strings.LastIndex(problem, "; ")
	if i < 0 {
		return runtimes.Finding{Name: name, Detail: problem}
	}
	return runtimes.Finding{Name: name, Detail: problem[:i], Fix: problem[i+len("; "):]}
}
