# shellcheck shell=bash
# Completion for bfdedup. The commands, options and rules come from its own help.

# _bfdedup_help SCRIPT: what a sed script prints of it.
_bfdedup_help() {
    "${COMP_WORDS[0]}" --help 2>/dev/null | sed -n "$1"
}

# _bfdedup_takes_value OPTION: whether the next word belongs to it.
_bfdedup_takes_value() {
    local option=${1//[^a-z-]/}
    _bfdedup_help '/^  -/p' | grep -qE -- "^  ($option, [^ ]+|(-., )?$option) [A-Z]"
}

# The commands, unless one has been typed.
_bfdedup_commands() {
    local commands word
    commands=$(_bfdedup_help '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')
    for word in $commands; do
        [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" $word "* ]] || return 0
    done
    echo "$commands"
}

_bfdedup() {
    local current=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]}
    local words='' attached='' listed=''
    # The shell splits --name=value at the sign.
    [[ $current != = ]] || current='' attached=$option
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]} attached=$option

    if [[ $option == --exec || $option == --pipe ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
        return
    elif [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " =~ \ --(exec|pipe)\  ]]; then
        words='' # the command's own arguments
    elif [[ $option == --scheme ]]; then
        words="blocked simplehash"
    elif [[ $option == --stats ]]; then
        words="text json none"
    elif [[ $attached == --sitemap ]]; then
        words="lastmod id enclosure"
        listed=${current%"${current##*,}"} current=${current##*,}
    elif [[ $attached == --normalize ]]; then
        words=$(_bfdedup_help '/^RULES/,/^$/s/^  //p')
        listed=${current%"${current##*,}"} current=${current##*,}
    elif [[ $current == -* ]]; then
        words=$(_bfdedup_help 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p')
    elif ! _bfdedup_takes_value "$option"; then
        words=$(_bfdedup_commands)
    fi
    mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "$current")
}

complete -o default -F _bfdedup bfdedup
