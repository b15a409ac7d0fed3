package pid1

import (
	"fmt"
	"os"
	"slices"
)

// Mappers are the names under which this binary stands in for the programs of shadow-utils,
// which a runtime calls when it is not root. In a runner only one's own id is ever mapped, which needs no privilege.
var Mappers = []string{"newuidmap", "newgidmap"}

// mapperMark is a variable that a runner's commands have.
const mapperMark = "SANDHOST_RUNNER"

func init() {
	if len(os.Args) != 5 || !slices.Contains(Mappers, os.Args[0]) || os.Getenv(mapperMark) == "" {
		return
	}
	process, line := "/proc/"+os.Args[1], os.Args[2]+" "+os.Args[3]+" "+os.Args[4]
	file := "/uid_map"
	if os.Args[0] == Mappers[1] {
		file = "/gid_map"
		_ = os.WriteFile(process+"/setgroups", []byte("deny"), 0) // the map then fails
	}
	if err := os.WriteFile(process+file, []byte(line), 0); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
