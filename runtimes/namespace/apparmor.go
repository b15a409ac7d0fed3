package namespace

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// appArmorSwitch reads 1 where a program needs an AppArmor profile to use a user namespace, as on Ubuntu.
const appArmorSwitch = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

var (
	notInProfileName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	appArmorSpecial  = regexp.MustCompile(`[][*?{}^,"\\]`)
)

// AppArmorFix returns the shell command that lets this program use user
// namespaces, or "" if AppArmor is not what forbids them.
func AppArmorFix() string {
	restricted, _ := os.ReadFile(appArmorSwitch) // most kernels have none
	profile, _ := os.ReadFile("/proc/self/attr/current")
	program, err := os.Executable()
	if err != nil || strings.TrimSpace(string(restricted)) != "1" || os.Geteuid() == 0 {
		return ""
	}
	if strings.Contains(string(profile), " (") { // as in "docker-default (enforce)": it has a profile already
		return ""
	}
	return appArmorCommand(program)
}

// appArmorCommand installs and loads a profile for a program. The profile is
// named after the path, so that two copies of the server can each have one.
func appArmorCommand(program string) string {
	name := strings.Trim(notInProfileName.ReplaceAllString(program, "."), ".")
	profile := fmt.Sprintf(`abi <abi/4.0>, profile %s "%s" flags=(unconfined) { userns, }`, name, appArmorSpecial.ReplaceAllString(program, `\$0`))
	quoted := "'" + strings.ReplaceAll(profile, "'", `'\''`) + "'"
	return fmt.Sprintf(`printf '%%s\n' %s | sudo tee /etc/apparmor.d/%s | sudo apparmor_parser -r`, quoted, name)
}
