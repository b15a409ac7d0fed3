# What a session's bash reads as it starts, in place of ~/.bashrc.

# The hooks come first, so that the user's aliases do not end up in them.
# shellcheck source=/dev/null
. "${BASH_SOURCE[0]%/*}/hooks"
trap '{ __sandhost_report X "$?"; } 2>/dev/null' EXIT
shopt -s checkwinsize
PS1='\u@\h:\w\$ '
__sandhost_path=$PATH

# The sandbox's entries stay first, so that python and pip are the kernels' own.
__sandhost_restore_path() {
	local rest=$PATH: entry
	PATH=$__sandhost_path
	while [[ $rest ]]; do
		entry=${rest%%:*} rest=${rest#*:}
		[[ -z $entry || :$PATH: == *":$entry:"* ]] || PATH=$PATH:$entry
	done
}

if [[ -r ~/.bashrc ]]; then
	# shellcheck source=/dev/null
	. ~/.bashrc
fi

__sandhost_restore_path
unset __sandhost_path __sandhost_restore_path
export PAGER=cat GIT_PAGER=cat MANPAGER=cat
__sandhost_hook
