package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The SDKs know the steps by these names, and those between by their numbers from 1.
const baseStep, lastStep = "base", "finalize"

// newlineArg stands for a newline in a value, which a Dockerfile cannot spell.
const newlineArg = "E2B_NEWLINE"

var (
	userPattern    = regexp.MustCompile(`^[\w.@$:{}-]+$`)
	modePattern    = regexp.MustCompile(`^[0-7]{3,4}$`)
	envNamePattern = regexp.MustCompile(`^[\w.-]+$`)
	// sdkOnlyWildcard matches the wildcards that an SDK has and a Dockerfile lacks: **, {a,b}, {1..3}, *(a|b) and ?(a|b).
	sdkOnlyWildcard = regexp.MustCompile(`\*\*|\{[^{}]*(,|\.\.)[^{}]*\}|[*?]\(`)
)

// recipe is a template as the SDKs send it.
type recipe struct {
	FromImage    string          `json:"fromImage"`
	FromTemplate string          `json:"fromTemplate"`
	Registry     json.RawMessage `json:"fromImageRegistry"`
	Force        bool            `json:"force"`
	Steps        []recipeStep    `json:"steps"`
	Start        string          `json:"startCmd"`
	Ready        string          `json:"readyCmd"`
}

type recipeStep struct {
	Type  string   `json:"type"`
	Args  []string `json:"args"`
	Files string   `json:"filesHash"`
	Force bool     `json:"force"`
}

// buildPlan is a recipe as a Dockerfile.
type buildPlan struct {
	text strings.Builder
	// lines counts those of text, and starts has the first line of each of the recipe's steps and of [lastStep].
	lines     int
	starts    []int
	freshFrom int
	uploads   []string
	// user runs the next step.
	user string
}

func (p *buildPlan) add(format string, args ...any) {
	text := fmt.Sprintf(format, args...) + "\n"
	p.text.WriteString(text)
	p.lines += strings.Count(text, "\n")
}

// addHeredoc adds an instruction whose first argument is text, exactly as it is.
func (p *buildPlan) addHeredoc(keyword, text, rest string) {
	end := fmt.Sprintf("END_%x", sha256.Sum256([]byte(text)))
	p.add("%s <<'%s'%s\n%s\n%[2]s", keyword, end, rest, text)
}

// word quotes text as one word of a Dockerfile. Variables are expanded in it, as E2B does.
func (p *buildPlan) word(text string) string {
	if strings.Contains(text, "\n") {
		p.add("ARG " + newlineArg)
	}
	return `"` + strings.NewReplacer(`\$`, `\$`, `\`, `\\`, `"`, `\"`, "\n", "${"+newlineArg+"}").Replace(text) + `"`
}

// planBuild translates a recipe. Base is its image, which is zero if that is still to be pulled.
// For a step that is wrong, it returns the step's name too.
func planBuild(r recipe, from string, base abi.Image) (p *buildPlan, step string, err error) {
	p = &buildPlan{user: cmp.Or(base.User, "root")}
	if r.Force {
		p.freshFrom = 1
	}
	p.addBaseArgs(r)
	p.add("FROM %s AS template", p.word(from))
	p.add(`SHELL ["/bin/sh", "-c", "exec \"$(command -v bash || echo /bin/sh)\" -c \"$0\""]`)
	if r.FromTemplate == "" || !isTemplate(base, r.FromTemplate) {
		p.add("USER root")
		p.addHeredoc("RUN", addUserScript, "")
		p.user = defaultUser
		p.add("USER %s\nWORKDIR %s\nENV E2B_DEFAULT_USER=%[1]s E2B_DEFAULT_WORKDIR=", defaultUser, defaultHome)
	}
	for i, s := range r.Steps {
		if p.starts = append(p.starts, p.lines+1); s.Force && p.freshFrom == 0 {
			p.freshFrom = p.lines + 1
		}
		if err := p.addStep(s); err != nil {
			return nil, strconv.Itoa(i + 1), err
		}
	}
	p.starts = append(p.starts, p.lines+1)
	if r.Start != "" || r.Ready != "" {
		p.addHeredoc("COPY --chmod=644", startFileText(r.Start, r.Ready), " "+startFile)
		// The commands are tried in a stage whose files are dropped. The builder skips a stage that nothing uses, so the last one copies an empty folder from it.
		p.add("FROM template AS start\nRUN sh %s && mkdir /tmp/.e2b-started\nFROM template\nCOPY --from=start /tmp/.e2b-started/ /.e2b/", startFile)
	}
	return p, "", nil
}

// addBaseArgs declares the variables that the base image's name may use. The SDKs send a
// Dockerfile's first ARGs as ENV steps, so the first value of each name counts.
func (p *buildPlan) addBaseArgs(r recipe) {
	if !strings.Contains(r.FromImage, "$") {
		return
	}
	seen := map[string]bool{}
	for _, s := range r.Steps {
		for i := 0; s.Type == "ENV" && i+1 < len(s.Args); i += 2 {
			if name := s.Args[i]; !seen[name] && envNamePattern.MatchString(name) {
				seen[name] = true
				p.add("ARG %s=%s", name, p.word(s.Args[i+1]))
			}
		}
	}
}

func (p *buildPlan) addStep(s recipeStep) error {
	arg := func(i int) string { return append(s.Args[min(i, len(s.Args)):], "")[0] }
	if len(s.Args) == 0 {
		return badRequest("%.40s needs an argument", s.Type)
	}
	switch strings.ToUpper(s.Type) {
	case "RUN":
		return p.addRun(arg(0), arg(1))
	case "COPY", "ADD":
		return p.addCopy(s.Files, arg(0), arg(1), cmp.Or(arg(2), p.user), arg(3))
	case "USER":
		p.user = arg(0)
		p.add("USER %s\nENV E2B_DEFAULT_USER=%[1]s", p.user)
		return checkUserName(p.user)
	case "WORKDIR":
		dir := arg(0)
		if !strings.HasPrefix(dir, "/") && !strings.HasPrefix(dir, "$") {
			dir = "${E2B_DEFAULT_WORKDIR:-" + defaultHome + "}/" + dir
		}
		p.add("WORKDIR %s\nENV E2B_DEFAULT_WORKDIR=%[1]s", p.word(dir))
	case "ENV", "ARG":
		line := "ENV"
		for i := 0; i < len(s.Args); i += 2 {
			if !envNamePattern.MatchString(arg(i)) {
				return badRequest("%.200q is no name for a variable", arg(i))
			}
			line += " " + arg(i) + "=" + p.word(arg(i+1))
		}
		p.add("%s", line)
	default:
		return badRequest("there is no step of the type %.40q", s.Type)
	}
	return nil
}

func checkUserName(user string) error {
	if !userPattern.MatchString(user) {
		return badRequest("%.200q is no name for a user", user)
	}
	return nil
}

func (p *buildPlan) addRun(command, user string) error {
	if user != "" && user != p.user {
		if err := checkUserName(user); err != nil {
			return err
		}
		p.add("USER %s", user)
		defer p.add("USER %s", p.user)
	}
	// A heredoc takes any text, but the build's log would not show it.
	plain := strings.TrimSpace(command)
	if plain == "" || strings.ContainsAny(plain, "\r\n") || strings.Contains(plain, "<<") || strings.HasSuffix(plain, `\`) || strings.ContainsAny(plain[:1], "[-#") || len(plain) > 32<<10 {
		p.addHeredoc("RUN", command, "")
	} else {
		p.add("RUN %s", plain)
	}
	return nil
}

// addCopy copies from an upload, which has just the files that the source matches, under their own paths.
func (p *buildPlan) addCopy(upload, source, target, user, mode string) error {
	if err := checkUserName(user); err != nil {
		return err
	} else if mode != "" && !modePattern.MatchString(mode) {
		return badRequest("%.40q is no file mode", mode)
	} else if upload == "" || target == "" {
		return badRequest("COPY needs files and a destination")
	}
	// A Dockerfile needs a "/" after the target of many files, so without one, DIR/* has the SDKs' meaning: all that is in DIR.
	wholeFolder := path.Base(source) == "*" && !strings.ContainsAny(path.Dir(source), "*?[") && !strings.HasSuffix(target, "/")
	if wholeFolder || sdkOnlyWildcard.MatchString(source) { // copy the folder before the first wildcard
		plain := source[:strings.IndexAny(source, "*?[{")]
		source, target = plain[:strings.LastIndex(plain, "/")+1], target+"/"
	}
	source = strings.ReplaceAll(source, "[!", "[^") // as a Dockerfile negates a set
	if !slices.Contains(p.uploads, upload) {
		p.uploads = append(p.uploads, upload)
	}
	flags := "--chown=" + user
	if mode != "" {
		flags += " --chmod=" + mode
	}
	paths, _ := json.Marshal([]string{p.word(strings.ReplaceAll(upload+"/"+source, "$", `\$`)), p.word(target)}) // strings always encode
	p.add("COPY %s %s", flags, paths)
	return nil
}

// stepAt returns the name of the step that a line of the Dockerfile belongs to, from [buildPlan.starts].
func stepAt(starts []int, line int) string {
	switch begun, _ := slices.BinarySearch(starts, line+1); begun {
	case 0:
		return baseStep
	case len(starts):
		return lastStep
	default:
		return strconv.Itoa(begun)
	}
}

// findBase returns the name of the image that a recipe starts from, and for a template that image.
func findBase(t *pdk.Task, r recipe) (string, abi.Image, error) {
	const baseImage = "e2bdev/base"
	switch {
	case len(r.Registry) > 0 && string(r.Registry) != "null":
		return "", abi.Image{}, badRequest("Sandhost takes no registry credentials from a client; run docker login as the server's user")
	case r.FromTemplate == "" && r.FromImage == "":
		return "", abi.Image{}, badRequest("a template needs fromImage or fromTemplate")
	case r.FromTemplate == "":
		return r.FromImage, abi.Image{}, nil
	}
	img, err := findImage(t, r.FromTemplate)
	if err != nil && r.FromTemplate == "base" {
		return baseImage, abi.Image{}, nil
	} else if err != nil {
		return "", img, badRequest("%v; a build can start only from an image, or from a template that was built", err)
	}
	return img.ID, img, nil
}
