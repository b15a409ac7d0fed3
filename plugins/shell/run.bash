# What the typed line sources for one exec. The plugin fills in the arguments.
#
# The command is sourced outside any function, so that its declarations last.
# "&& ((1))" keeps "set -e" from acting on the status of a file as a whole, while
# "builtin" leaves it in force inside that file.
# shellcheck source=/dev/null disable=SC2154
{
	if { ! __sandhost_begin @ARGUMENTS@; } 2>/dev/null; then
		{ ((0)) && ((1)); } 2>/dev/null
	elif { [[ $- != *x* ]]; } 2>/dev/null; then
		{ __sandhost_resume && ((1)); } 2>/dev/null
		\builtin . "$__sandhost/command" && { ((1)); } 2>/dev/null
	else
		# Only the command is to be traced.
		{
			__sandhost_resume && ((1))
			\builtin . "$__sandhost/command" 2>&9 9>&- && ((1))
		} 9>&2 2>/dev/null
	fi
	{ __sandhost_end && ((1)); } 2>/dev/null
}
