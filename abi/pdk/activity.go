package pdk

import "github.com/sandhost/sandhost/abi"

// maxLabel is more than the host keeps of a label, so that it can mask a secret that lies across its own cut.
const maxLabel = 32 << 10

// Activity is a piece of work that the console shows. No request should fail for the
// console's sake, so its calls return no errors, and do nothing if it could not begin.
type Activity struct {
	Handle abi.Handle
	task   *Task
}

// BeginActivity shows work as running until [Activity.End]. Unless args names an owner, it is lost when the task ends.
func (t *Task) BeginActivity(args abi.NewActivity) Activity {
	args.Label = args.Label[:min(len(args.Label), maxLabel)]
	begun, _ := Do(t, abi.ActivityBegin, args) // an older host does not know it
	return t.Activity(begun.Handle)
}

// Activity returns the activity with that handle.
func (t *Task) Activity(h abi.Handle) Activity { return Activity{Handle: h, task: t} }

// Write adds to the output, for work whose output is in no log.
func (a Activity) Write(output []byte) {
	if a.Handle != "" && len(output) > 0 {
		_, _, _ = Exchange(a.task, abi.ActivityWrite, abi.HandleArgs{Handle: a.Handle}, output)
	}
}

// End records the outcome. The exit code and the last output may be nil.
func (a Activity) End(outcome abi.Outcome, exitCode *int, output []byte) {
	if a.Handle != "" {
		_, _, _ = Exchange(a.task, abi.ActivityEnd, abi.ActivityResult{Activity: a.Handle, Outcome: outcome, ExitCode: exitCode}, output)
	}
}
