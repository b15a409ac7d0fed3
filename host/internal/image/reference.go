package image

import (
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// maxReference bounds the text of a name.
const maxReference = 512

var (
	// idPattern matches an id, or enough of its start.
	idPattern = regexp.MustCompile(`^(sha256:)?[0-9a-f]{12}[0-9a-f]*$`)
	// hostPattern is the form of a registry.
	hostPattern = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?$`)
	// pathPattern is the form of a repository, without its registry.
	pathPattern = regexp.MustCompile(`^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)*$`)
)

// reference is a name of an image, by Docker's rules.
type reference struct {
	name.Reference
	// repository and text are in their shortest spelling: "debian", and "debian:latest".
	repository, text string
}

func parseReference(text string, options ...name.Option) (reference, error) {
	parsed, err := name.ParseReference(text, options...)
	if err != nil || len(text) > maxReference || strings.HasSuffix(text, ":") ||
		!hostPattern.MatchString(parsed.Context().RegistryStr()) || !pathPattern.MatchString(parsed.Context().RepositoryStr()) {
		return reference{}, badImage(`%.300q is not the name of an image, such as "python:3.12" or "registry.example.com/team/app@sha256:…"; `+
			"a name has no scheme, and is in lower case but for its tag", text)
	}
	ref := reference{Reference: parsed, repository: parsed.Context().Name()}
	if short, onHub := strings.CutPrefix(ref.repository, name.DefaultRegistry+"/"); onHub {
		first, rest, _ := strings.Cut(short, "/")
		switch {
		case first == "library" && !strings.Contains(rest, "/"):
			ref.repository = rest
		case strings.Contains(first, "."), first == "localhost": // by itself, that would name a registry
			ref.repository = "docker.io/" + short
		default:
			ref.repository = short
		}
	}
	ref.text = ref.repository + ":" + parsed.Identifier()
	if ref.byDigest() {
		ref.text = ref.repository + "@" + parsed.Identifier()
	}
	return ref, nil
}

func (r reference) byDigest() bool {
	_, ok := r.Reference.(name.Digest)
	return ok
}

// isID reports whether text can only be an id. The start of one, without "sha256:", may also be a name.
func isID(text string) bool {
	return strings.HasPrefix(text, idPrefix) || len(text) == 64 && idPattern.MatchString(text)
}

// CheckReference says why text is neither the name nor the id of any image.
func CheckReference(text string) error {
	_, err := parseReference(text)
	return err
}

// CheckName says why an image that is imported or built cannot be given a name. It accepts "".
func CheckName(text string) error {
	if text == "" {
		return nil
	}
	ref, err := parseReference(text)
	if err == nil && (ref.byDigest() || isID(text)) {
		return badImage("%.300q has the form of a digest, which cannot be given to an image; use NAME or NAME:TAG", text)
	}
	return err
}
