package namespace

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// runFix runs the command with a sudo that prints its arguments and then its input.
func runFix(t *testing.T, program string) string {
	t.Helper()
	output, err := exec.Command("sh", "-c", `sudo() { echo "$@"; cat; }; `+appArmorCommand(program)).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

func TestTheAppArmorCommandInstallsTheProfileOfTheRelease(t *testing.T) {
	shipped, err := os.ReadFile("../../deploy/apparmor/usr.local.bin.sandhost")
	if err != nil {
		t.Fatal(err)
	}
	profile := strings.Join(strings.Fields(regexp.MustCompile(`#.*`).ReplaceAllString(string(shipped), "")), " ")
	if got, want := runFix(t, "/usr/local/bin/sandhost"), "apparmor_parser -r tee /etc/apparmor.d/usr.local.bin.sandhost "+profile; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAPathStaysTextInTheAppArmorCommand(t *testing.T) {
	got := runFix(t, `/home/o'neil/$(id) "x"/*/sandhost`)
	if want := `profile home.o.neil.id.x.sandhost "/home/o'neil/$(id) \"x\"/\*/sandhost" flags`; !strings.Contains(got, want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
