# shellcheck shell=bash
# Completion for bfdedup. The options and commands come from its own help.

_bfdedup_section() {
    "${COMP_WORDS[0]}" --help 2>/dev/null | sed -n "/^$1:/,/^\$/p"
}

_bfdedup() {
    local current=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} words=
    # The shell splits --name=value at the sign.
    [[ $current != = ]] || current=
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}

    if [[ $option == --scheme ]]; then
        words="blocked simplehash"
    elif [[ $option == --stats ]]; then
        words="text json none"
    elif [[ $option == --normalize && ${COMP_WORDS[*]:COMP_CWORD-1:2} == *=* ]]; then
        words="default none syntax fragment query tracking scheme www slash"
    elif [[ $current == -* ]]; then
        words=$(_bfdedup_section Options | sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p')
    elif ! _bfdedup_section Options | grep -qE -- "^  (${option//[^a-z-]/}, [^ ]+|(-., )?${option//[^a-z-]/}) [A-Z]"; then
        words=$(_bfdedup_section Commands | sed -n 's/^  \([a-z]*\).*/\1/p')
        local word
        for word in $words; do
            [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" $word "* ]] || words=
        done
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _bfdedup bfdedup
