package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
)

func taskUser(c *broker.Call, args abi.UserArgs) (abi.Account, error) {
	return broker.Later(c, func() (abi.Account, error) {
		account, err := c.ActAs(args.User)
		return abi.Account{Name: account.Name, Home: account.Home, UID: account.UID, GID: account.GID}, err
	})
}

// userEnv returns the variables that differ for a process of a user. The sandbox's own needs none.
func userEnv(c *broker.Call, user string) (map[string]string, error) {
	if user == "" {
		return nil, nil
	}
	account, err := c.FindUser(user)
	if err != nil || account.Name == c.Scope.Sandbox.User {
		return nil, err
	}
	return map[string]string{"HOME": account.Home, "USER": account.Name, "LOGNAME": account.Name}, nil
}
