package pdk

import "github.com/sandhost/sandhost/abi"

// ActAs makes the task's later files and processes those of the user that a
// request's field names. An empty user is the sandbox's. A bad one is an [Invalid] error.
func (t *Task) ActAs(field, user string) (abi.Account, error) {
	account, err := Do(t, abi.TaskUser, abi.UserArgs{User: user})
	if abi.CodeOf(err) == abi.CodeInvalid {
		err = Invalid(field, "%v", err)
	}
	return account, err
}
