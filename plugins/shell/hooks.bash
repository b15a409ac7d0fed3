# The functions by which a shell tells the plugin what it is doing; marks.go
# reads what they print. They keep to bash 3.2, and must work under any options
# and beside any functions that the user has set. Callers send stderr to
# /dev/null, which hides them from "set -x".

[[ ${__sandhost-} ]] || readonly __sandhost=${BASH_SOURCE[0]%/*}

# __sandhost_nonce is set while an exec runs. It is in two halves, so that no
# listing or trace of the shell shows the nonce itself.
__sandhost_nonce=()

# __sandhost_revision changes whenever the directory or an exported variable has.
# __sandhost_seen is those as last seen; as an array, "set -a" cannot export it.
__sandhost_revision=$RANDOM
__sandhost_seen=()

# Prints the exported variables, and a NUL to show that the list is whole.
__sandhost_list_exports() { builtin export -p && builtin printf '\0'; }

# Lists the exported variables in a file, for the plugin to read if the revision
# changes. The file is not truncated, which some filesystems follow with a flush.
__sandhost_revise() {
	builtin local __sandhost_now
	builtin export -n __sandhost_now __sandhost_revision __sandhost_status __sandhost_code
	if ! __sandhost_list_exports 1<>"$__sandhost/exports" || ! IFS= builtin read -r -d '' __sandhost_now <"$__sandhost/exports"; then
		__sandhost_seen=()
	elif [[ ${PWD-}$__sandhost_now != "${__sandhost_seen[0]-}" ]]; then
		__sandhost_seen=("${PWD-}$__sandhost_now")
		__sandhost_revision=$((__sandhost_revision + 1))
	fi
}

# Prints a mark of a kind, with an exit code, the revision and the directory.
__sandhost_report() {
	builtin local dir="${PWD-}" revision="$__sandhost_revision"
	((${#__sandhost_seen[@]})) || revision='?'
	[[ $dir != *[!a-zA-Z0-9/._-]* ]] || __sandhost_escape_dir
	# Readers give up on an escape code of 4 KiB.
	((${#dir} < 4000)) || dir=
	builtin printf '\033]7770;%s%s;%s;%s;%s\a' "${3-}" "$1" "$2" "$revision" "$dir" >|/dev/tty
}

# Each redirection to /dev/tty has ">|", as noclobber refuses that file under gVisor.

# Percent-encodes the caller's dir, as the terminal would act on its bytes.
__sandhost_escape_dir() {
	builtin local LC_ALL=C plain="$dir" byte i
	dir=
	for ((i = 0; i < ${#plain}; i++)); do
		byte=${plain:i:1}
		if [[ $byte != [a-zA-Z0-9/._-] ]]; then
			builtin printf -v byte %d "'$byte"
			builtin printf -v byte %%%02x $((byte & 255))
		fi
		dir=$dir$byte
	done
}

# Starts an exec, and fails if it cannot enter the directory. Its arguments are
# the halves of the nonce, the command for the history, and perhaps those of cd.
__sandhost_begin() {
	__sandhost_status=$?
	__sandhost_nonce=("$1" "$2")
	builtin history -s -- "$3"
	builtin printf '\033]7770;%s%sB\a' "$1" "$2" >|/dev/tty
	(($# == 3)) || builtin cd "$4" -- "$5" 2>|/dev/tty || builtin return
}

# Gives $? the value that it had before the exec.
__sandhost_resume() { builtin return "$__sandhost_status"; }

# Ends an exec, if one is running, and keeps $?. It has an argument at a prompt.
__sandhost_end() {
	builtin local __sandhost_code="$?"
	# The prompt that follows an exec has nothing new to list.
	if [[ ${__sandhost_nonce[0]-} ]]; then
		__sandhost_revise
		__sandhost_report "${__sandhost_nonce[1]}E" "$__sandhost_code" "${__sandhost_nonce[0]}"
		__sandhost_nonce=()
		[[ ${1-} ]] || __sandhost_listed=(1)
	elif [[ ${__sandhost_listed[0]-} ]]; then
		__sandhost_listed=()
	else
		__sandhost_revise
	fi
	__sandhost_hook
	builtin return "$__sandhost_code"
}

# Runs as the shell exits, with its exit code.
__sandhost_exit() {
	__sandhost_revise
	__sandhost_report X "$1"
}

# Runs before each prompt, also when Ctrl-C or an error has cut an exec short.
__sandhost_prompt() {
	__sandhost_end prompt
	builtin local code="$?"
	# Interrupted in the middle of starting a pipeline, bash gives the next job that
	# pipeline's process group, and complains. This subshell is that job.
	((code != 130)) || (builtin true)
	if [[ ${__sandhost_trap-} ]]; then
		builtin eval "$__sandhost_trap"
		__sandhost_trap=
	fi
	__sandhost_report P "$code"
	builtin return "$code"
}

# Drops the rest of an exec, even one that traps or ignores SIGINT. The user's
# trap comes back at the prompt.
__sandhost_abort() {
	[[ ${__sandhost_nonce[0]-} ]] || builtin return 0
	# A subshell would be killed along with the command, hence the file.
	if [[ -z ${__sandhost_trap-} ]] && builtin trap -p INT >|"$__sandhost/trap"; then
		builtin read -r -d '' __sandhost_trap <"$__sandhost/trap"
	fi
	[[ -z ${__sandhost_trap-} ]] || builtin trap - INT
	builtin kill -INT $$
}

# Puts back what a command or a startup file may have changed.
__sandhost_hook() {
	builtin local call='{ __sandhost_prompt && ((1)); } 2>/dev/null' typed='?builtin . *__sandhost*' line='\e]7770;L\a'
	if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
		# Assigning to PROMPT_COMMAND changes only its first element.
		PROMPT_COMMAND[7770]=$call
	elif [[ ${PROMPT_COMMAND[0]-} != "$call"* ]]; then
		PROMPT_COMMAND[0]=$call$'\n'${PROMPT_COMMAND[0]-}
	fi
	[[ ${HISTIGNORE-} == *"$typed"* ]] || HISTIGNORE=$typed${HISTIGNORE:+:$HISTIGNORE}
	HISTFILE=$__sandhost/history
	builtin unset TMOUT
	builtin trap '{ __sandhost_abort; } 2>/dev/null' URG
	[[ ${PS0-} == *"$line"* ]] || PS0=${PS0-}$line
}

__sandhost_hook
