# scripts/gpu-check's profiles, which it leaves among the logs.

# adds_up NAME JOB...: the times must be the device's own, and with the host's make up the wall time.
adds_up() {
    local profile=$logs/$part.$1.profile.json
    quietly timed "${rt[@]}" "${@:2}" --profile --profile-json "$profile" >/dev/null || return
    grep -q '"timing": "backend"' "$profile" || ! echo "the backend did not time its steps" || return
    if [[ $(device_of "$backend") == *"rt's test harness"* ]]; then
        echo "the backend timed its steps; the harness has no clock to add up"
        return
    fi
    awk '$1 == "\"wall_seconds\":" { wall = $2 + 0 }
         $1 == "\"seconds\":" && !has_sum++ { sum = $2 + 0 }
         END { print "the parts make", sum / wall, "of the wall time"
               exit !(sum > 0.95 * wall && sum < 1.05 * wall) }' "$profile"
}

part_profiles() {
    local precision depth name
    for precision in bf16 int8; do
        for depth in 3 0; do
            name=generate.$precision.depth_$depth
            check "profile.$name" adds_up "$name" generate --model "$model" --seed 1 --batch "$most" -n $((2 * most)) \
                --precision "$precision" --speculate "$depth" --acceptance 0.9 "${short[@]}"
        done
    done
    check profile.generate.batch_1 adds_up generate.batch_1 generate --model "$model" --seed 1 --batch 1 -n 8 \
        --speculate 7 --acceptance 0.9 "${short[@]}"
}
