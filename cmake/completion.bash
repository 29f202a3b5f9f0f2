# Bash completion for ganglion. It reads the program's own help, so it knows each model's flags.
# shellcheck shell=bash disable=SC2207

_ganglion() {
    local words current flags
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
    [[ ${COMP_LINE:COMP_POINT-1:1} == " " ]] && words+=("")
    current=${words[-1]}
    COMPREPLY=()

    if ((${#words[@]} == 2)); then
        COMPREPLY=($(compgen -W "$("$1" --help | sed -n 's/^  \([a-z]*\) .*/\1/p') --help --version" \
            -- "$current"))
        return
    fi
    [[ $current == -* ]] || return 0
    flags=$("$1" "${words[@]:1:${#words[@]}-2}" --help 2>/dev/null | grep -o '^  --[^ ]*')
    if [[ $current == *=* ]]; then
        # Choices are in lower case. After any other placeholder, bash offers files.
        COMPREPLY=($(compgen -W "$(grep -F -- "  ${current%%=*}=" <<<"$flags" | cut -d= -f2 |
            grep '^[a-z0-9].*|' | tr '|' ' ')" -- "${current#*=}"))
    else
        COMPREPLY=($(compgen -W "$(grep -o -- '--[^=]*=\?' <<<"$flags") --help" -- "$current"))
        [[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace 2>/dev/null
    fi
    return 0
}

complete -o default -F _ganglion ganglion
