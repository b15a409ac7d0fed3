# Completion of sandhost for bash. The binary supplies the words.
_sandhost() {
	local line
	COMPREPLY=()
	while IFS= read -r line; do
		if [[ $line == :files ]]; then
			# Bash 3 has no compopt, and there files are offered whenever nothing else is.
			compopt -o default 2>/dev/null
		else
			line=${line%%$'\t'*}
			# Bash replaces only what follows a "=".
			[[ $COMP_WORDBREAKS != *=* ]] || line=${line#*=}
			COMPREPLY+=("$line")
		fi
	done <<<"$("${1/#\~\//$HOME/}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)"
	[[ ${COMPREPLY[0]:-} ]] || COMPREPLY=()
}
if ((BASH_VERSINFO[0] > 3)); then
	complete -F _sandhost sandhost
else
	complete -o default -F _sandhost sandhost
fi
