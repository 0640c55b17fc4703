# Completes rt in fish. The program says what may come next, so its plugins' commands complete too.
function __rt_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    type -q -- $program; or return
    set -l line (string escape -- $words) "$last"
    set -l answer (printf %s "$line" | $program completion answer 2>/dev/null)
    set -q answer[1]; or return
    set -l head (string split -m 1 \t -- $answer[1])

    set -l word (string unescape -- "$last"; or echo)
    set -l size (math "max(0, $(string length -- "$word") - $(string length -- "$head[2]"))")
    set -l before (string sub -l $size -- "$word")
    set -e answer[1]
    switch $head[1]
        case files
            set -a answer (__fish_complete_path "$head[2]")
        case folders
            set -a answer (__fish_complete_directories (string escape -n -- "$head[2]") '')
    end
    string join \n -- "$before"$answer
end
complete -c rt -f -a '(__rt_complete)'
