package catalog

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// Finding is the result of one of Doctor's checks.
type Finding struct {
	// Name is what was checked, such as "kernel python3.12".
	Name string
	// Detail says what was found.
	Detail string
	// Fix says what to do, where there is something.
	Fix string
	// OK is false for what should work and does not. A Python that is merely
	// installed, and that Setup leaves alone unless asked, is OK and has a Fix.
	OK bool
	// Absent marks what is OK only because nothing needs it yet: it is not there, or not in force.
	Absent bool
}

// Doctor checks bash, each Python and kernel, Node and npm, and the custom runtimes.
func (c *Catalog) Doctor(ctx context.Context) []Finding {
	findings := slices.Concat(parallel([]Family{Bash, Python, Kernel, Node, Custom}, func(family Family) []Finding {
		return c.checkFamily(ctx, family)
	})...)
	if err := ctx.Err(); err != nil {
		return []Finding{{Name: "runtimes", Detail: "the checks did not finish: " + err.Error(), Fix: "run `sandhost doctor` again"}}
	}
	if c.root != "" {
		if err := c.checkFormat(); err != nil {
			findings = append(findings, failed("python environments", err.Error()))
		}
	}
	return findings
}

func (c *Catalog) checkFamily(ctx context.Context, family Family) []Finding {
	runtimes := c.List(ctx, family)
	if len(runtimes) == 0 && family != Custom {
		return []Finding{{Name: string(family), Detail: "not found", Fix: installHint(family, "")}}
	}
	var findings []Finding
	for _, r := range runtimes {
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
		findings = append(findings, Finding{Name: name, Detail: detail, OK: true})
	}
	if family == Node {
		findings = append(findings, c.checkNpm(ctx, runtimes[0]))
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

func (c *Catalog) checkNpm(ctx context.Context, node Runtime) Finding {
	path := cmp.Or(node.Env["PATH"], c.Path())
	npm := c.locate(filepath.SplitList(path), "npm")
	if npm == "" {
		return Finding{Name: "npm", Detail: "not found", Fix: "install npm (apt-get install npm)"}
	}
	version, err := c.probeVersion(ctx, c.env.with("PATH="+path), npm)
	if err != nil {
		return Finding{Name: "npm", Detail: err.Error(), Fix: "reinstall npm"}
	}
	return Finding{Name: "npm", Detail: version + " " + npm, OK: true}
}

// failed splits a message of the form "cause; fix".
func failed(name, problem string) Finding {
	i := strings.LastIndex(problem, "; ")
	if i < 0 {
		return Finding{Name: name, Detail: problem}
	}
	return Finding{Name: name, Detail: problem[:i], Fix: problem[i+len("; "):]}
}
