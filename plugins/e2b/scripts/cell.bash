# shellcheck shell=bash disable=SC1091,SC2163 # the files and the variables come at run time
# Runs the file $1/cell with the state that the last cell left in $1/state.
# The other arguments name variables for this cell alone. The value of NAME is in __e2b_env_NAME.
__e2b_folder=$1
shift
__e2b_assignments=()
for __e2b_name; do
	__e2b_carrier=__e2b_env_$__e2b_name
	__e2b_assignments+=("$__e2b_name=${!__e2b_carrier}")
	unset "$__e2b_carrier"
done
set --

if [[ -s $__e2b_folder/unsaved ]]; then
	echo "[sandhost] The last cell ended before it could save its state, so its changes to variables, functions and the folder are gone." >&2
fi
echo yes >"$__e2b_folder/unsaved"
if [[ -f $__e2b_folder/state ]]; then
	# The last cell may have unset some of the sandbox's variables.
	for __e2b_name in $(compgen -e); do [[ $__e2b_name == PWD ]] || unset "$__e2b_name"; done
	source "$__e2b_folder/state" 2>/dev/null
fi
__e2b_restore=
for __e2b_name in "${__e2b_assignments[@]}"; do
	__e2b_before=$(declare -p "${__e2b_name%%=*}" 2>/dev/null)
	__e2b_restore+="unset ${__e2b_name%%=*}"$'\n'"${__e2b_before/#declare/declare -g}"$'\n'
	export "$__e2b_name"
done

__e2b_print_state() {
	unset IFS
	eval "$__e2b_restore"
	for __e2b_name in $(compgen -v); do
		case $__e2b_name in
		__e2b_* | _ | BASH* | COMP_* | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO) ;;
		PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID) ;;
		*) declare -p "$__e2b_name" ;;
		esac
	done
	unset -f __e2b_print_state __e2b_save
	declare -f
	alias -p
	printf 'cd %q\n' "$PWD"
}
# The state is replaced whole or not at all. The subshell leaves the cell's variables to its own EXIT trap.
__e2b_save() {
	set +eux
	[[ -s $__e2b_folder/unsaved ]] || return 0
	(__e2b_print_state) >|"$__e2b_folder/next" &&
		command -p mv -f "$__e2b_folder/next" "$__e2b_folder/state" &&
		: >|"$__e2b_folder/unsaved"
}
trap '{ __e2b_status=$?; __e2b_save; } 2>/dev/null; exit $__e2b_status' EXIT
trap 'exit 143' TERM
shopt -s expand_aliases
source "$__e2b_folder/cell"
# The cell may have replaced the EXIT trap.
{ __e2b_status=$?; __e2b_save; } 2>/dev/null
exit $__e2b_status
