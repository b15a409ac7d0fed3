package runtimes

import "fmt"

// Account finds a user, in the form of [Spec.User], at any level. A sandbox with one
// user knows it only by its name, and the account then has no ids.
func (v View) Account(user string) (Account, error) {
	if v.LookUp != nil {
		return v.LookUp(user)
	} else if user != "" && user != v.User {
		return Account{}, fmt.Errorf("%w: the sandbox cannot be %q, as its only user is %q; a sandbox with an image has root and other users", ErrNoUser, user, v.User)
	}
	return Account{Name: v.User, Home: v.Home, FS: v.FS}, nil
}
