package dockerfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/sandhost/sandhost/host/internal/image"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// maxEnvBytes bounds all of a stage's variables together.
	maxEnvBytes = 1 << 20
)

// action is an instruction that changes files, with its variables expanded.
type action interface {
	// apply returns the files that the stage has afterwards.
	apply(ctx context.Context, b *builder, below *image.Image) (*image.Image, error)
}

// step is an instruction, and its action unless it only changes the image's configuration.
type step struct {
	*instruction
	action action
}

// program is a stage that is ready to run.
type program struct {
	*outline
	base  origin
	steps []step
	// config is the image's, and vars has the arguments beside its ENV. Both are as of the last step so far.
	config v1.Config
	vars   variables
	hasCmd bool
}

// compile works out the steps and the configuration of each stage that is needed. It runs
// nothing, so a mistake on the last line does not wait for the steps before it.
func (o *outline) compile(configOf func(ref string) v1.Config, buildArgs map[string]string) (map[*stage]*program, error) {
	programs := map[*stage]*program{}
	for _, s := range o.needed {
		base, err := o.baseOf(s)
		if err != nil {
			return nil, s.from.fail(err)
		}
		p := &program{outline: o, base: base, steps: []step{{instruction: s.from}}}
		if parent := programs[base.stage]; parent != nil {
			p.config, p.vars = *parent.config.DeepCopy(), parent.vars
		} else if base.image != "" {
			p.config = *new(configOf(base.image)).DeepCopy()
			p.vars = p.config.Env
		}
		if len(p.config.OnBuild) > 0 {
			return nil, s.from.fail(unsupported("a base image with ONBUILD instructions", "use the image that it was built from"))
		}
		if _, ok := variables(p.config.Env).Get("PATH"); !ok {
			p.setEnv("PATH", defaultPath)
		}
		for _, in := range s.body {
			action, err := p.compile(in, buildArgs)
			if err == nil && len(strings.Join(p.vars, "")) > maxEnvBytes {
				err = fmt.Errorf("the stage's variables take more than %d bytes, which is the limit", maxEnvBytes)
			}
			if err != nil {
				return nil, in.fail(err)
			}
			p.steps = append(p.steps, step{in, action})
		}
		programs[s] = p
	}
	return programs, nil
}

func (p *program) compile(in *instruction, buildArgs map[string]string) (_ action, err error) {
	switch in.keyword {
	case "RUN":
		return p.compileRun(in)
	case "COPY", "ADD":
		return p.compileCopy(in)
	case "WORKDIR":
		dir, err := p.expand(in.args[0], p.vars)
		if err == nil && dir == "" {
			err = errors.New("the folder's name is empty")
		}
		p.config.WorkingDir = p.abs(dir)
		return &makeFolder{path: p.config.WorkingDir, owner: p.config.User}, err
	case "ARG":
		err = p.declare(in, &p.vars, buildArgs)
	case "ENV":
		err = p.eachPair(in, p.setEnv)
	case "LABEL":
		err = p.eachPair(in, func(name, value string) { put(&p.config.Labels, name, value) })
	case "USER":
		p.config.User, err = p.expand(in.args[0], p.vars)
	case "STOPSIGNAL":
		p.config.StopSignal, err = p.expand(in.args[0], p.vars)
	case "SHELL":
		p.config.Shell = in.args
		if !in.isJSON {
			err = errors.New(`SHELL needs a JSON array, such as ["/bin/bash", "-c"]`)
		}
	case "CMD":
		p.config.Cmd, p.hasCmd = p.command(in), true
	case "ENTRYPOINT":
		p.config.Entrypoint = p.command(in)
		if !p.hasCmd {
			p.config.Cmd = nil // the base image's was meant for its own entry point
		}
	case "VOLUME":
		var folders []string
		folders, err = p.expandAll(in.args, p.vars)
		for _, folder := range folders {
			put(&p.config.Volumes, folder, struct{}{})
		}
	case "EXPOSE":
		err = p.expose(in)
	case "HEALTHCHECK":
		p.config.Healthcheck, err = healthCheck(in)
	case "MAINTAINER":
		put(&p.config.Labels, "maintainer", in.args[0])
	}
	return nil, err
}

func put[V any](into *map[string]V, key string, value V) {
	if *into == nil {
		*into = map[string]V{}
	}
	(*into)[key] = value
}

func (p *program) setEnv(name, value string) {
	(*variables)(&p.config.Env).set(name, value)
	p.vars.set(name, value)
}

// abs resolves a path against the working directory.
func (p *program) abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", p.config.WorkingDir, name)
}

// eachPair calls set for each pair of an ENV or LABEL. All of them see the variables as they were before the instruction.
func (p *program) eachPair(in *instruction, set func(name, value string)) error {
	before := p.vars
	for words := range slices.Chunk(in.args, 3) { // the parser gives a name, a value and their separator
		pair, err := p.expandAll(words[:2], before)
		if err != nil {
			return err
		} else if pair[0] == "" {
			return errors.New("a name is empty")
		}
		set(pair[0], pair[1])
	}
	return nil
}

// command returns the arguments of a RUN, CMD or ENTRYPOINT.
func (p *program) command(in *instruction) []string {
	if in.isJSON || len(in.args) == 0 {
		return in.args
	}
	return p.inShell(in.args[0])
}

func (p *program) inShell(script string) []string {
	if len(p.config.Shell) == 0 {
		return []string{"/bin/sh", "-c", script}
	}
	return append(slices.Clone(p.config.Shell), script)
}

var portRange = regexp.MustCompile(`^(?:.*:)?(\d+)(?:-(\d+))?(?:/(tcp|udp|sctp))?$`)

func (p *program) expose(in *instruction) error {
	words, err := expandWith(p.vars, func(env shell.EnvGetter) ([]string, error) {
		return p.lexer.ProcessWords(strings.Join(in.args, " "), env)
	})
	if err != nil {
		return err
	}
	for _, word := range words {
		parts := portRange.FindStringSubmatch(strings.ToLower(word))
		if parts == nil {
			return fmt.Errorf("%.40q is no port, such as 80, 53/udp or 8000-8010", word)
		}
		first, badFirst := strconv.ParseUint(parts[1], 10, 16)
		last, badLast := strconv.ParseUint(cmp.Or(parts[2], parts[1]), 10, 16)
		if badFirst != nil || badLast != nil || last < first {
			return fmt.Errorf("%.40q is not within the ports 0 to 65535", word)
		}
		for port := first; port <= last; port++ {
			put(&p.config.ExposedPorts, fmt.Sprintf("%d/%s", port, cmp.Or(parts[3], "tcp")), struct{}{})
		}
	}
	return nil
}

func healthCheck(in *instruction) (_ *v1.HealthConfig, err error) {
	check := &v1.HealthConfig{}
	switch kind, command := strings.ToUpper(in.args[0]), in.args[1:]; {
	case kind == "NONE" && len(command) == 0:
		check.Test = []string{kind}
	case kind != "CMD" || len(command) == 0:
		return nil, errors.New("the form is HEALTHCHECK CMD COMMAND, or HEALTHCHECK NONE")
	case in.isJSON:
		check.Test = append([]string{"CMD"}, command...)
	default:
		check.Test = []string{"CMD-SHELL", command[0]}
	}
	// The image's configuration has no field for the start interval.
	for name, field := range map[string]*time.Duration{"interval": &check.Interval, "timeout": &check.Timeout, "start-period": &check.StartPeriod, "start-interval": new(time.Duration)} {
		if *field, err = time.ParseDuration(cmp.Or(in.flag(name), "0")); err != nil || *field < 0 {
			return nil, fmt.Errorf("--%s needs a duration, such as 30s", name)
		}
	}
	if check.Retries, err = strconv.Atoi(cmp.Or(in.flag("retries"), "0")); err != nil || check.Retries < 0 {
		return nil, errors.New("--retries needs a number")
	}
	return check, nil
}
