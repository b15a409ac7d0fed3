# What a session's bash reads as it starts, in place of ~/.bashrc.
# shellcheck disable=SC2154 # the hooks set __sandhost

# The hooks come first, so that the user's aliases do not end up in them.
# shellcheck source=/dev/null
. "${BASH_SOURCE[0]%/*}/hooks"
trap '{ __sandhost_exit "$?"; } 2>/dev/null' EXIT
shopt -s checkwinsize
PS1='\u@\h:\w\$ '
__sandhost_path=$PATH

# Puts back the sandbox's entries if ~/.bashrc has dropped any, so that python and
# pip are the kernels' own. The new entries that it has put first stay first.
__sandhost_restore_path() {
	local rest=$__sandhost_path: entry dropped='' first='' last='' leading=1
	while [[ $rest ]]; do
		entry=${rest%%:*} rest=${rest#*:}
		[[ :${PATH-}: == *":$entry:"* ]] || dropped=1
	done
	[[ $dropped ]] || return 0
	rest=${PATH-}:
	while [[ $rest ]]; do
		entry=${rest%%:*} rest=${rest#*:}
		if [[ -z $entry ]]; then
			continue
		elif [[ :$__sandhost_path: == *":$entry:"* ]]; then
			leading=
		elif [[ -z $leading ]]; then
			last=$last:$entry
		else
			first=$first$entry:
		fi
	done
	export PATH="$first$__sandhost_path$last"
}

if [[ -r ~/.bashrc ]]; then
	# shellcheck source=/dev/null
	. ~/.bashrc
fi

__sandhost_restore_path
unset __sandhost_path __sandhost_restore_path
export PAGER=cat GIT_PAGER=cat MANPAGER=cat

# A shell that replaces another gets what that one had changed since this point.
{ __sandhost_list_exports >|"$__sandhost/baseline"; } 2>/dev/null
if [[ -r $__sandhost/restore ]]; then
	# shellcheck source=/dev/null
	. "$__sandhost/restore" 2>/dev/null || true
fi
__sandhost_hook
