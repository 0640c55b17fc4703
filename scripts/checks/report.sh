# Runs scripts/gpu-check's checks against the clock, and keeps its report up to date.
#
# Each part has a file of checks and one of benchmarks among the logs, with a line of JSON for each.
# The report and the archive are made from the logs before each check, so a run that is killed loses
# only that check, and says so.

SKIPPED=77 OUT_OF_TIME=124
work=$out/unfinished
logs=$work/logs

# Runs a program for at most `limit` seconds, and not past the part's end. The limits are sized for
# a GPU, so a stand-in has none.
limit=100
timed() {
    $is_real || { "$@"; return; }
    local left=$((deadline - SECONDS))
    ((left > 0)) || return "$OUT_OF_TIME"
    timeout --foreground --kill-after 10 $((left < limit ? left : limit)) "$@"
}

json_text() {
    local text=${1//\\/\\\\}
    printf '"%s"' "${text//\"/\\\"}" | tr -c '[:print:]' ' '
}

as_array() { awk 'BEGIN { printf "[" } { printf "%s\n    %s", (NR > 1 ? "," : ""), $0 } END { printf "]" }'; }

# The lines of one kind from every part, as a JSON array.
entries() {
    local each
    for each in "${all_parts[@]}"; do
        [[ ! -f $logs/$each.$1 ]] || cat "$logs/$each.$1"
    done | as_array
}

# grep -q would close its pipe at the first failure, which pipefail would take for no match.
has_passed() {
    [[ ! $(entries checks | grep -v '"name": "[a-z]*\.peer\.' | grep '"result": "\(failed\|unfinished\)"') &&
        $(entries part) != *'"finished": false'* ]]
}

write_report() {
    cat >"$logs/report.json" <<END
{
  "format_version": 1,
  "date": "$(date -u +%FT%TZ)",
  "commit": $(json_text "$commit"),
  "seconds": $SECONDS,
  "real_device": $(entries part | grep -c '"real_device": true' | awk '{ print $1 ? "true" : "false" }'),
  "passed": $(has_passed && echo true || echo false),
  "targets": $(target_lines | as_array),
  "parts": $(entries part),
  "checks": $(entries checks),
  "benchmarks": $(entries benchmarks),
  "installed": $plugins
}
END
    cp "$logs/report.json" "$work/report.json" && mv "$work/report.json" "$out/report.json" &&
        tar -czf "$work/logs.tar.gz" -C "$work" logs && mv "$work/logs.tar.gz" "$out/logs.tar.gz" ||
        { echo "gpu-check: cannot write to $out" >&2; exit 1; }
}

# note_part NAME FINISHED REAL SECONDS
note_part() {
    echo "{\"name\": \"$1\", \"finished\": $2, \"real_device\": $3, \"seconds\": $4, \"commit\": $(json_text "$commit")}" >"$logs/$1.part"
}

# open_report PART... takes up the other parts' logs, and counts these as unfinished.
open_report() {
    local each
    commit=$(cat COMMIT 2>/dev/null || git describe --always --dirty 2>/dev/null)
    mkdir -p "$logs" || exit 1
    [[ ! -f $out/logs.tar.gz ]] || tar -xzf "$out/logs.tar.gz" -C "$work" || exit 1
    for each; do
        rm -f "$logs/$each".*
        note_part "$each" false false 0
    done
}

begin_part() {
    part_start=$SECONDS deadline=$((SECONDS + seconds))
    figures=() peers=()
    : >"$logs/$1.checks"
    note_part "$1" false "$is_real" 0
}

end_part() {
    note_part "$part" true "$is_real" $((SECONDS - part_start))
    write_report
}

close_report() {
    print_targets >&2
    has_passed
    local status=$?
    rm -r "$work"
    echo "gpu-check: $( ((status == 0)) && echo passed || echo FAILED); see $out/report.json" >&2
    return $status
}

# record NAME RESULT NOTE replaces any earlier line for that check.
record() {
    local start="{\"name\": \"$backend.$1\", " file=$logs/$part.checks
    { grep -vF "$start" "$file"; echo "$start\"part\": \"$part\", \"result\": \"$2\", \"note\": $(json_text "$3")}"; } >"$work/checks"
    mv "$work/checks" "$file"
    write_report
}

conclude() {
    printf '%-40s %s %s\n' "$backend.$1" "$2" "$3" >&2
    record "$@"
}

skip() { conclude "$1" skipped "$2"; }

# check NAME COMMAND... records how the command ended, and returns its status.
check() {
    local name=$1 log=$logs/$part.$1.log
    shift
    record "$name" unfinished "the run was stopped"
    "$@" >"$log" 2>&1
    local status=$?
    case $status in
    0) conclude "$name" passed "$(grep -v '^\[\|^=\|^rt: done' "$log" | tail -n 1)" ;;
    "$SKIPPED") skip "$name" "$(tail -n 1 "$log")" ;;
    "$OUT_OF_TIME") conclude "$name" unfinished "it ran out of time" ;;
    *) conclude "$name" failed "$(tail -n 1 "$log")" ;;
    esac
    return $status
}

# A warning means that a slower kernel stood in, so it fails the check, unless it is only that a
# model's draft is too poor for --acceptance, or that random weights have no calibration. `has_run`
# says whether the command itself succeeded.
quietly() {
    "$@" 2>"$work/messages"
    local status=$?
    cat "$work/messages" >&2
    has_run=false
    ((status == 0)) || return $status
    has_run=true
    ! grep '^rt: warning' "$work/messages" | grep -v -e --acceptance: -e 'no calibration.json' >&2
}
