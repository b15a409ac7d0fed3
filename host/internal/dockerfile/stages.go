package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// nativePlatform is the only one that a sandbox can run.
const nativePlatform = "linux/" + runtime.GOARCH

// origin is what FROM or --from names: a stage, an image, or with neither "scratch".
type origin struct {
	stage *stage
	image string
}

// imageUse is an image, and the first instruction that needs it.
type imageUse struct {
	ref string
	by  *instruction
}

// outline says which stages and images a build needs.
type outline struct {
	*file
	// globals are the values of the arguments before the first FROM, and of the predefined ones.
	globals variables
	// needed has each stage after those that it uses. The target is last.
	needed []*stage
	images []imageUse
}

// outline finds what a target needs, and refuses what is not supported in it. An empty target is the last stage.
func (f *file) outline(target string, buildArgs map[string]string) (*outline, error) {
	last := f.stages[len(f.stages)-1]
	if target != "" {
		last = f.stageNamed(target)
		if last == nil {
			return nil, invalid("the Dockerfile has no stage %.64q to be the target", target)
		}
	}
	o := &outline{file: f}
	predefine := func(name, value string) {
		if given, ok := buildArgs[name]; ok {
			value = given
		}
		o.globals.set(name, value)
	}
	for _, prefix := range []string{"BUILD", "TARGET"} {
		predefine(prefix+"PLATFORM", nativePlatform)
		predefine(prefix+"OS", "linux")
		predefine(prefix+"OSVERSION", "")
		predefine(prefix+"ARCH", runtime.GOARCH)
		predefine(prefix+"VARIANT", "")
	}
	predefine("TARGETSTAGE", cmp.Or(last.name, "default"))
	for _, in := range f.globals {
		if err := o.declare(in, &o.globals, buildArgs); err != nil {
			return nil, in.fail(err)
		}
	}
	return o, o.visit(last, nil)
}

// declare carries out an ARG instruction on a set of variables.
func (o *outline) declare(in *instruction, vars *variables, buildArgs map[string]string) error {
	for _, arg := range in.args {
		name, fallback, hasFallback := strings.Cut(arg, "=")
		if name == "" {
			return errors.New("an argument needs a name")
		}
		value, isSet := buildArgs[name]
		if !isSet && hasFallback {
			var err error
			if value, err = o.expand(fallback, *vars); err != nil {
				return err
			}
		} else if !isSet {
			value, isSet = o.globals.Get(name)
		}
		if isSet || hasFallback {
			vars.set(name, value)
		}
	}
	return nil
}

// visit adds a stage after those that it uses. path has the stages that led to it.
func (o *outline) visit(s *stage, path []*stage) error {
	if slices.Contains(o.needed, s) {
		return nil
	} else if slices.Contains(path, s) {
		return s.from.fail(errors.New("the stage depends on itself"))
	}
	for _, in := range append([]*instruction{s.from}, s.body...) {
		if err := o.checkSupport(in); err != nil {
			return in.fail(err)
		}
		origins, err := o.originsOf(s, in)
		if err != nil {
			return in.fail(err)
		}
		for _, from := range origins {
			if from.stage != nil {
				if err := o.visit(from.stage, append(path, s)); err != nil {
					return err
				}
			} else if from.image != "" && !slices.ContainsFunc(o.images, func(use imageUse) bool { return use.ref == from.image }) {
				o.images = append(o.images, imageUse{from.image, in})
			}
		}
	}
	o.needed = append(o.needed, s)
	return nil
}

// originsOf returns the stages and images that an instruction of a stage reads.
func (o *outline) originsOf(s *stage, in *instruction) (origins []origin, err error) {
	if in == s.from {
		base, err := o.baseOf(s)
		return []origin{base}, err
	}
	names := slices.Clone(in.flags["from"])
	for _, flag := range in.flags["mount"] {
		options, err := mountOptions(flag)
		if err != nil {
			return nil, err
		} else if from, ok := options["from"]; ok {
			names = append(names, from)
		}
	}
	for _, name := range names {
		from, err := o.source(name)
		if err != nil {
			return nil, err
		}
		origins = append(origins, from)
	}
	return origins, nil
}

// baseOf returns what a stage starts from. Only an earlier stage can be that.
func (o *outline) baseOf(s *stage) (origin, error) {
	name, err := o.expand(s.from.args[0], o.globals)
	if base := o.stageNamed(name); err == nil && base != nil && base.from.line < s.from.line {
		return origin{stage: base}, nil
	}
	return imageOrigin(name, err)
}

// source returns what the value of a --from flag names.
func (o *outline) source(value string) (origin, error) {
	name, err := o.expand(value, o.globals)
	if s := o.stageNamed(name); err == nil && s != nil {
		return origin{stage: s}, nil
	}
	if index, notNumber := strconv.Atoi(name); err == nil && notNumber == nil {
		if index < 0 || index >= len(o.stages) {
			return origin{}, fmt.Errorf("there is no stage %d", index)
		}
		return origin{stage: o.stages[index]}, nil
	}
	return imageOrigin(name, err)
}

func imageOrigin(name string, err error) (origin, error) {
	switch {
	case err != nil || name == "scratch":
		return origin{}, err
	case name == "":
		return origin{}, errors.New("the name of the image is empty; a variable in it needs an ARG before the first FROM, with a value")
	}
	return origin{image: name}, nil
}

var gitSource = regexp.MustCompile(`^(git://|ssh://|[\w.-]+@[\w.-]+:)|^https?://[^?#]*\.git([?#].*)?$`)

var errGitSource = unsupported("ADD of a git repository", "use RUN git clone")

// checkPlatform refuses any platform but the server's own.
func checkPlatform(platform string) error {
	native := []string{"", "linux", runtime.GOARCH, nativePlatform, map[string]string{"amd64": "linux/x86_64", "arm64": "linux/arm64/v8"}[runtime.GOARCH]}
	if !slices.Contains(native, platform) {
		return unsupported(fmt.Sprintf("--platform=%.40s", platform), "this server builds for "+nativePlatform)
	}
	return nil
}

// checkSupport refuses an instruction that needs what a build here lacks.
func (o *outline) checkSupport(in *instruction) error {
	platform, err := o.expand(in.flag("platform"), o.globals)
	if err == nil {
		err = checkPlatform(platform)
	}
	switch network := in.flag("network"); {
	case err != nil:
		return err
	case in.keyword == "ONBUILD":
		return unsupported("ONBUILD", "put the instruction into the Dockerfiles that use this image")
	case in.flags["device"] != nil:
		return unsupported("RUN --device", "a sandbox has no devices of the host")
	case in.flags["security"] != nil && in.flag("security") != "sandbox":
		return unsupported(fmt.Sprintf("RUN --security=%.40s", in.flag("security")), "every step runs in a sandbox")
	case network != "" && network != "default" && network != "none":
		return unsupported(fmt.Sprintf("RUN --network=%.40s", network), "the build's template gives the network")
	case in.flag("keep-git-dir") == "true", in.keyword == "ADD" && slices.ContainsFunc(in.args[:len(in.args)-1], gitSource.MatchString):
		return errGitSource
	}
	return nil
}
