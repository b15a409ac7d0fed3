package abi

// Operations on the sandbox's users. One with an image has those of its /etc/passwd. Any other has one.
const (
	// TaskUser makes the task's later file operations, scratch folders and processes
	// those of a user, until it enters another sandbox. A user that the sandbox
	// lacks, or cannot become, fails with [CodeInvalid].
	TaskUser Op[UserArgs, Account] = "task.user"
)

// UserArgs names a user.
type UserArgs struct {
	// User is a name or a number, with ":GROUP" if that is not the user's own.
	// Empty stands for the sandbox's user.
	User string `json:"user,omitempty"`
}

// Account describes a user. The ids are 0 in a sandbox without an image.
type Account struct {
	Name string `json:"name"`
	Home string `json:"home"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
}
