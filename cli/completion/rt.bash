# Completes rt in bash. The program says what may come next, so its plugins' commands complete too.
_rt() {
    local program=$1 last=$2 answer kind stem word
    [[ $program != '~/'* ]] || program=$HOME/${program:2}
    mapfile -t answer < <(printf %s "${COMP_LINE:0:COMP_POINT}" | "$program" completion answer 2>/dev/null)
    COMPREPLY=()
    ((${#answer[@]})) || return 0
    kind=${answer[0]%%$'\t'*} stem=${answer[0]#*$'\t'}

    # bash breaks words at ':' and '=' but not at ',', so what it replaces need not be the stem.
    for word in "${answer[@]:1}"; do
        word=${word%%$'\t'*}
        COMPREPLY+=("$last${word:${#stem}}")
    done
    [[ ${#COMPREPLY[@]} != 1 || ${COMPREPLY[0]} != *[.:=] ]] || compopt -o nospace

    [[ $kind != words ]] || return 0
    local paths
    mapfile -t paths < <(if [[ $kind == files ]]; then compgen -f -- "$last"; else compgen -d -- "$last"; fi)
    ((${#paths[@]})) || return 0
    COMPREPLY+=("${paths[@]}")
    compopt -o filenames
}
complete -F _rt rt
