# Runs the file $1/cell with the state that the last cell left in $1/state.
# The other arguments are NAME=VALUE, for this cell alone.
__folder=$1
shift
if [[ -f $__folder/state ]]; then
	# The last cell may have unset some of the sandbox's variables.
	for __name in $(compgen -e); do [[ $__name == PWD ]] || unset "$__name"; done
	source "$__folder/state" 2>/dev/null
fi
__restore=
for __name; do
	__before=$(declare -p "${__name%%=*}" 2>/dev/null)
	__restore+="unset $(printf %q "${__name%%=*}")"$'\n'"${__before/#declare/declare -g}"$'\n'
	export "$__name"
done
set --

__save() {
	{ set +eux; } 2>/dev/null
	eval "$__restore"
	for __name in $(compgen -v); do
		case $__name in
		__before | __folder | __name | __restore | __status | _ | BASH* | COMP_* | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO) ;;
		PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID) ;;
		*) declare -p "$__name" ;;
		esac
	done
	declare -f
	alias -p
	printf 'cd %q\n' "$PWD"
}
trap '__status=$?; unset IFS; __save >"$__folder/state" 2>/dev/null; exit $__status' EXIT
trap 'exit 143' TERM
shopt -s expand_aliases
source "$__folder/cell"
