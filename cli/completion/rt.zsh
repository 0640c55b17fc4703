#compdef rt
# Completes rt in zsh. The program says what may come next, so its plugins' commands complete too.
_rt() {
    local program=${(Q)words[1]} line word kind stem outcome=1
    local -a answer whole open
    program=${program/#\~\//$HOME/}
    answer=(${(f)"$(print -rn -- "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" | $program completion answer 2>/dev/null)"})
    (($#answer)) || return 1
    kind=${answer[1]%%$'\t'*} stem=${answer[1]#*$'\t'}

    line=${(Q)PREFIX}
    compset -p $(($#line > $#stem ? $#line - $#stem : 0))
    for line in "${(@)answer[2,-1]}"; do
        word=${line%%$'\t'*} line=${line#*$'\t'}
        line=${word//:/\\:}${line:+:$line}
        if [[ $word == *[.:=] ]]; then open+=($line); else whole+=($line); fi
    done
    _describe -t values rt whole -- open -S '' && outcome=0
    [[ $kind == files ]] && _files && outcome=0
    [[ $kind == folders ]] && _files -/ && outcome=0
    return outcome
}
if [[ $funcstack[1] == _rt ]]; then _rt "$@"; else compdef _rt rt; fi
