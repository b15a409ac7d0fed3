package dockerfile

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/host/internal/image"
)

func TestInstructionsSetTheConfiguration(t *testing.T) {
	base := v1.Config{Env: []string{"PATH=/base"}, Cmd: []string{"base"}}
	for text, want := range map[string]string{
		"FROM x\nENV a=1 b=\"two words\"\nENV a=2 c=$a PATH=/new:$PATH\nENV old ${b} form": `"Env":["PATH=/new:/base","a=2","b=two words","c=1","old=two words form"]`,
		"FROM scratch": `{"Env":["PATH=` + defaultPath + `"]}`,
		"ARG g=global\nFROM x\nENV a=${g:-unset}\nARG g\nENV b=$g":                                `"a=unset","b=global"]`,
		"FROM x\nARG given=default kept=default\nENV a=$given-$kept":                              `"Env":["PATH=/base","a=caller-default"]`,
		"FROM --platform=$BUILDPLATFORM x\nARG TARGETARCH\nUSER $TARGETARCH":                      `"User":"` + runtime.GOARCH + `"`,
		"FROM x AS One\nARG a=1\nWORKDIR /a\nFROM one\nWORKDIR b/../c$a":                          `"WorkingDir":"/a/c1"`,
		"FROM x\nENTRYPOINT [\"run\"]":                                                            `{"Entrypoint":["run"],`,
		"FROM x\nSHELL [\"bash\", \"-c\"]\nCMD echo $a\nENTRYPOINT []":                            `{"Cmd":["bash","-c","echo $a"],"Env"`,
		"FROM x\nARG p=\"80 53/UDP\"\nEXPOSE $p 90-91":                                            `{"53/udp":{},"80/tcp":{},"90/tcp":{},"91/tcp":{}}`,
		"FROM x\nLABEL \"a b\"=c\nVOLUME [\"/v\"]\nSTOPSIGNAL 9":                                  `"Labels":{"a b":"c"},"Volumes":{"/v":{}},"StopSignal":"9"`,
		"FROM x\nHEALTHCHECK --interval=1s --retries=2 CMD true":                                  `{"Test":["CMD-SHELL","true"],"Interval":1000000000,"Retries":2}`,
		"\ufeff# syntax=docker/dockerfile:1\r\n# escape=`\r\nFROM x\r\nENV a=c:\\d `\r\n b=2\r\n": `"a=c:\\d","b=2"]`,
		"FROM x AS unused\nRUN --mount=type=ssh true\nFROM x\nUSER app":                           `"User":"app"`,
	} {
		p, err := compileText(text, base, map[string]string{"given": "caller"})
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got, _ := json.Marshal(p.config); !strings.Contains(string(got), want) {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestHeredocsBecomeCommands(t *testing.T) {
	for text, want := range map[string][]string{
		"RUN <<EOF\r\necho $a\r\nEOF\r\n":       {"/bin/sh", "-c", "echo $a\n"},
		"RUN <<-EOF\n\tone\n\tEOF":              {"/bin/sh", "-c", "one\n"},
		"RUN cat <<A >a && cat <<B\n1\nA\n2\nB": {"/bin/sh", "-c", "cat <<A >a && cat <<B\n1\nA\n2\nB"},
		"RUN <<EOF\n#!/bin/awk -f\nEOF":         {scriptFolder + "/script"},
	} {
		p, err := compileText("FROM x\n"+text, v1.Config{}, nil)
		must(t, err)
		if got := p.steps[1].action.(*runCommand).argv; !slices.Equal(got, want) {
			t.Errorf("%q runs %q", text, got)
		}
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"RUN --mount=type=secret,id=a true":          "RUN --mount=type=secret is not supported",
		"RUN --mount=type=ssh true":                  "RUN --mount=type=ssh is not supported",
		"RUN --mount=type=cache,target=/a,from=b ls": "the option from of --mount=type=cache is not supported",
		"RUN --mount=type=cache ls":                  "--mount needs a target",
		"RUN --mount=target=/ ls":                    "a --mount on / is not supported",
		"RUN --network=host true":                    "RUN --network=host is not supported",
		"RUN --security=insecure true":               "RUN --security=insecure is not supported",
		"RUN --device=gpu true":                      "RUN --device is not supported",
		"ONBUILD RUN true":                           "ONBUILD is not supported",
		"ADD git@example.com:a/b.git /b":             "ADD of a git repository is not supported",
		"ADD https://example.com/b.git#v1 /b":        "ADD of a git repository is not supported",
		"FROM --platform=linux/s390x x":              "--platform=linux/s390x is not supported",
		"FROBNICATE a":                               "there is no instruction FROBNICATE",
		"COPY --fast a b":                            "COPY has no flag --fast",
		"COPY --chown a b":                           "--chown needs a value",
		"COPY --chmod=999 a b":                       "--chmod=999 is no mode",
		"COPY a":                                     "needs a source and a destination",
		"COPY --from=7 a b":                          "there is no stage 7",
		"COPY https://example.com/a b":               "use ADD",
		"ADD --checksum=sha256:12 https://a.test/ b": "the whole digest",
		"FROM $unset":                                "the name of the image is empty",
		"FROM x AS first":                            "an earlier stage is named first",
		"SHELL bash -c":                              "needs a JSON array",
		"EXPOSE 70000":                               "not within the ports",
		"ENV a=\"${b:?is needed}\"":                  "is needed",
		"ENV alone":                                  "ENV must have two arguments",
		"RUN <<EOF":                                  "unterminated heredoc",
	} {
		if _, err := compileText("FROM x AS first\n\n"+text, v1.Config{}, nil); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%s: got %v, want line 3 and %s", text, err, want)
		}
	}
	for text, want := range map[string]string{
		"":                               "no instructions",
		"ARG a":                          "no FROM",
		"RUN true":                       "only ARG may come before",
		"F\x00R\x00O\x00M\x00":           "UTF-16",
		"# syntax=other/one\nFROM x":     "line 1: # syntax=other/one: a syntax other than",
		"FROM x AS a\nCOPY --from=a . .": "depends on itself",
		"FROM x\nENV a=12345678\n" + strings.Repeat("ENV a=$a$a\n", 60): "which is the limit",
	} {
		if _, err := compileText(text, v1.Config{}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestOutputKeepsCharactersWholeAndItsEnd(t *testing.T) {
	var texts []string
	out := &output{report: func(p image.Progress) { texts = append(texts, p.Text) }}
	stream := out.stream()
	fmt.Fprint(stream, "a\xe2\x82")
	fmt.Fprint(stream, "\xacb\n")
	if want := []string{"a", "€b\n"}; !slices.Equal(texts, want) {
		t.Errorf("got %q, want %q", texts, want)
	}
	for i := range 10_000 {
		fmt.Fprintln(stream, i)
	}
	if tail := out.tail(); !strings.HasPrefix(tail, "9980\n") || !strings.HasSuffix(tail, "\n9999") {
		t.Errorf("the end is %q", tail)
	}
}
