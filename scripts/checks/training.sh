# scripts/gpu-check's checks, times and profiles of training.

# recipe_for NAME sets `recipe` to a model's training job, and writes its data.
recipe_for() {
    local data=$scratch/$1.data
    case $1 in
    cfdna)
        recipe=(--conf conf/train/cfdna.ini --fragments --patience none)
        $is_real || recipe+=(--width 32 --heads 1 --inner 32 --layers 1 --batch 2)
        sequences ACGT $(sized "512 100 230" "2 5 9") >"$data" ;;
    vae)
        recipe=(--conf conf/train/supercon.ini --forcing 1)
        $is_real || recipe+=(--width 32 --inner 32 --latent 16 --layers 1 --batch 2)
        formulas "$(sized 256 2)" >"$data" ;;
    betarho)
        recipe=(--conf conf/train/betarho-40gb.ini --short-epochs 0 --middle-epochs 0)
        $is_real || recipe+=(--size small --batch 1)
        helices $(sized "16 100" "1 6") >"$data" ;;
    esac
    recipe+=(--data "$data" --validation 0 --seed 1)
}

# one_step FOLDER OPTIONS... leaves the gradients as the optimiser's means. With its large epsilon, a
# gradient that is nearly 0 cannot turn its rounding into a whole step.
one_step() {
    rm -rf "$1"
    timed "${rt[@]}" train "${recipe[@]}" --steps 1 --beta1 0 --clip 0 --warm-up 0 --rate 1 --epsilon 1 -o "$@" >/dev/null
}

loss_in() { awk 'NR == 2 { print $5 }' "$1/metrics.tsv"; }

# same_step NAME PRECISION BOUND OPTIONS...: the CPU's step is in f32, and serves each precision.
same_step() {
    local found=$scratch/step expected=$scratch/$1.step
    recipe_for "$1"
    quietly one_step "$found" --precision "$2" "${@:4}" || return
    [[ -f $expected/report.tsv ]] ||
        one_step "$expected" --precision f32 --backend cpu --device 0 --micro-batch 16 "${@:4}" || return
    loss_in "$found" >"$work/found"
    loss_in "$expected" >"$work/expected"
    is_within "$3" &&
        timed "${launcher[@]}" build/tests/compare-states {"$found","$expected"}/state.safetensors "$3"
}

# profile_steps NAME STEPS
profile_steps() {
    recipe_for "$1"
    rm -rf "$scratch/step"
    adds_up "train.$1" train "${recipe[@]}" --steps "$(sized "$2" 1)" -o "$scratch/step"
}

# measure_steps NAME STEPS: rt bench leaves out the first two.
measure_steps() {
    recipe_for "$1"
    measure "train.$1" train "${recipe[@]}" --steps "$(sized $(($2 + 2)) 1)"
}

time_training() {
    measure_steps cfdna 6
    measure_steps vae 300
}

compare_training() {
    compare_with train.cfdna train.cfdna bench/cfdna_train_peer.py 512
    compare_with train.vae train.vae bench/train_peer.py "$scratch/vae.data" bf16
}

# The checks have the recipes' batches and widths, and so the kernels that are timed, but one layer.
part_training() {
    check step.cfdna.bf16 same_step cfdna bf16 3e-2 --layers 1
    check step.vae.bf16 same_step vae bf16 3e-2 --layers 1
    check step.betarho.f32 same_step betarho f32 1e-3
    check profile.train.cfdna profile_steps cfdna 6
    check profile.train.vae profile_steps vae 100
    time_training
    compare_training
    check step.cfdna.f32 same_step cfdna f32 1e-3 --layers 1
    check step.vae.f32 same_step vae f32 1e-3 --layers 1
    measure_steps betarho 20
    check profile.train.betarho profile_steps betarho 10
}
