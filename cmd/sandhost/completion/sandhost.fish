# Completion of sandhost for fish. The binary supplies the words.
function __sandhost_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    set -g __sandhost_lines ($program __complete $words "$current" 2>/dev/null)
    test "$__sandhost_lines[1]" != :files
end
complete -c sandhost -e
complete -c sandhost -n __sandhost_complete -f -a '$__sandhost_lines'
