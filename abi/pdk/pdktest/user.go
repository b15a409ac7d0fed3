package pdktest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// AddUser gives the sandbox one more user, as an image would. Files have no owners
// here, but each [Command] has the user that it runs as.
func (h *Host) AddUser(account abi.Account) { h.users = append(h.users, account) }

func (h *Host) findUser(user string) (abi.Account, error) {
	name, _, _ := strings.Cut(user, ":")
	if i := slices.IndexFunc(h.users, func(a abi.Account) bool { return a.Name == name || strconv.Itoa(a.UID) == name }); i >= 0 {
		return h.users[i], nil
	} else if user != "" && user != "user" {
		return abi.Account{}, abi.Errorf(abi.CodeInvalid, "no such user: the sandbox cannot be %q", user)
	}
	return abi.Account{Name: "user", Home: h.absolute("~")}, nil
}

func taskUser(c *call, args abi.UserArgs) (abi.Account, error) {
	account, err := c.host.findUser(args.User)
	if err == nil {
		c.user, c.userIn = args.User, c.host
	}
	return account, err
}
