# shellcheck shell=bash disable=SC1090,SC1091,SC2163 # the files and the variables come at run time
# Runs the file $1 with the state that the last cell left beside it, in the folder $2 unless that is empty.
# The other arguments name variables for this cell alone. The value of NAME is in __cell_env_NAME.
__cell_file=$1 __cell_folder=${1%/*} __cell_cwd=$2
shift 2
__cell_assignments=()
for __cell_name; do
	__cell_carrier=__cell_env_$__cell_name
	__cell_assignments+=("$__cell_name=${!__cell_carrier}")
	unset "$__cell_carrier"
done
set --

if [[ -s $__cell_folder/unsaved ]]; then
	echo "[sandhost] The last cell ended before it could save its state, so its changes to variables, functions and the folder are gone." >&2
fi
echo yes >"$__cell_folder/unsaved"
if [[ -f $__cell_folder/state ]]; then
	# The last cell may have unset some of the sandbox's variables.
	for __cell_name in $(compgen -e); do [[ $__cell_name == PWD ]] || unset "$__cell_name"; done
	source "$__cell_folder/state" 2>/dev/null
fi
[[ -z $__cell_cwd ]] || builtin cd -- "$__cell_cwd" || exit
__cell_restore=
for __cell_name in "${__cell_assignments[@]}"; do
	__cell_before=$(declare -p "${__cell_name%%=*}" 2>/dev/null)
	__cell_restore+="unset ${__cell_name%%=*}"$'\n'"${__cell_before/#declare/declare -g}"$'\n'
	export "$__cell_name"
done

__cell_print_state() {
	unset IFS
	eval "$__cell_restore"
	for __cell_name in $(compgen -v); do
		case $__cell_name in
		__cell_* | _ | BASH* | COMP_* | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO) ;;
		PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID) ;;
		*) declare -p "$__cell_name" ;;
		esac
	done
	unset -f __cell_print_state __cell_save
	declare -f
	alias -p
	printf 'cd %q\n' "$PWD"
}
# The state is replaced whole or not at all. The subshell leaves the cell's variables to its own EXIT trap.
__cell_save() {
	set +eux
	[[ -s $__cell_folder/unsaved ]] || return 0
	(__cell_print_state) >|"$__cell_folder/next" &&
		command -p mv -f "$__cell_folder/next" "$__cell_folder/state" &&
		: >|"$__cell_folder/unsaved"
}
trap '{ __cell_status=$?; __cell_save; } 2>/dev/null; exit $__cell_status' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
shopt -s expand_aliases
source "$__cell_file"
# The cell may have replaced the EXIT trap.
{ __cell_status=$?; __cell_save; } 2>/dev/null
exit $__cell_status
