package main

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// stockPrefix begins the names of Vercel's own images, which no registry serves to others.
	stockPrefix = "vercel/sandbox/"
	// vercelHome is where programs written for Vercel expect their user's home folder.
	vercelHome = "/home/vercel-sandbox"
)

// stock returns the name of the runtime or stock image that is asked for, such as "node22" for "vercel/sandbox/node:22", or "".
func (o options) stock() string {
	name, ok := strings.CutPrefix(o.Image, stockPrefix)
	if !ok {
		return o.Runtime
	}
	return strings.ReplaceAll(strings.TrimSuffix(name, ":latest"), ":", "")
}

// createOnSystem makes a sandbox of the template that has the name of the image or runtime. Without such
// a template, an image is one of the server's, and a runtime is yet to be found in the usual template.
func createOnSystem(t *pdk.Task, args abi.NewSandbox, in options) (made abi.NamedSandbox, missing string, err error) {
	stock := in.stock()
	if name := cmp.Or(stock, in.Image); name != "" {
		named := args
		named.Template = name
		if made, err = t.CreateSandbox(named); !isMissingTemplate(err) {
			return made, "", err
		}
	}
	if family, _ := interpreterOf(stock); stock == "" {
		args.Image = in.Image
	} else if stock == "universal" { // which is what Vercel gives by default
		stock = ""
	} else if family == "" {
		return made, "", in.lacksSystem("Sandhost has no such system")
	}
	made, err = t.CreateSandbox(args)
	return made, stock, err
}

// isMissingTemplate reports whether a create named a template that the server, or the caller's team, does not have.
func isMissingTemplate(err error) bool {
	code := abi.CodeOf(err)
	return code == abi.CodeInvalid && strings.Contains(err.Error(), "there is no template") ||
		code == abi.CodeDenied && strings.Contains(err.Error(), "the team has no template")
}

func (o options) lacksSystem(why string) error {
	field, value := "runtime", o.Runtime
	if value == "" {
		field, value = "image", o.Image
	}
	return unsupported("%s %.130q: %s; add [templates.%.130q] to sandbox.toml, with an image that has it", field, value, why, o.stock())
}

// interpreterOf reads a name such as "node22" or "python3.13".
func interpreterOf(stock string) (family, version string) {
	for _, family := range []string{abi.FamilyNode, abi.FamilyPython} {
		if version, ok := strings.CutPrefix(stock, family); ok && strings.Trim(version, "0123456789.") == "" {
			return family, version
		}
	}
	return "", ""
}

// findInterpreter looks for the version of a runtime in the sandbox that the task is in.
// It returns the folder that commands need first on their PATH, if any.
func findInterpreter(t *pdk.Task, in options) (folder string, _ error) {
	family, version := interpreterOf(in.stock())
	all, err := pdk.Do(t, abi.RuntimeList, abi.RuntimeArgs{Family: family})
	if err != nil {
		return "", err
	}
	var others []string
	for _, found := range all.Runtimes {
		if found.Problem != "" || len(found.Command) == 0 {
			continue
		}
		program := path.Base(found.Command[0])
		switch {
		case version != "" && !strings.HasPrefix(strings.TrimPrefix(found.Version, "v")+".", version+"."):
			others = append(others, found.Version)
		case program == family || program == "python3": // a program of another name is not what a command would run
			return path.Dir(found.Command[0]), nil
		case found.Default:
			return "", nil
		}
	}
	if len(others) == 0 {
		return "", in.lacksSystem("the template has no such " + family)
	}
	return "", in.lacksSystem("the template has only " + family + " " + strings.Join(others, ", "))
}

// makeHome makes [vercelHome] for the sandbox's user. In an image that user may lack the right, and root then makes it.
func makeHome(t *pdk.Task) error {
	if _, err := pdk.Do(t, abi.FSMkdir, abi.PathArgs{Path: vercelHome}); err == nil {
		return nil
	}
	user, err := t.ActAs("user", "")
	if err != nil || user.UID == 0 { // the sandbox has put something else there
		return err
	}
	owner := strconv.Itoa(user.UID) + ":" + strconv.Itoa(user.GID)
	p, err := spawnShell(t, abi.SpawnArgs{User: "0", Args: []string{"-c", `mkdir -p "$0" && chown "$1" "$0"`, vercelHome, owner}, Label: "making the home folder"})
	if err != nil {
		return err
	}
	return p.Wait(0)
}
