#compdef sandhost
# Completion of sandhost for zsh. The binary supplies the words.
_sandhost() {
	local -a lines
	lines=(${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	if [[ $lines[1] == :files ]]; then
		compset -P '-*='
		_files
	else
		lines=("${(@)lines/$'\t'/:}")
		_describe sandhost lines
	fi
}
# The file works both from a folder of fpath and when it is sourced.
if [[ $funcstack[1] == _sandhost ]]; then
	_sandhost "$@"
else
	compdef _sandhost sandhost
fi
