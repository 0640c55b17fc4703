/* Choosing a kernel for each span: by what is remembered, or else by a trial. */
#include "cudnn/attention.h"
#include "tuning/trial.h"

#define BAN "ban "

/* The key of a kernel that has crashed or hung this kind of device. */
static void write_ban(const char *name, char key[CHOICE_KEY_SIZE]) {
    snprintf(key, CHOICE_KEY_SIZE, BAN "%s", name);
}

/* True the first time for each name. */
static bool is_unreported(tuning *tuner, const char *name) {
    char entry[CHOICE_NAME_SIZE + 2];
    snprintf(entry, sizeof entry, "<%s>", name);
    const size_t length = strlen(tuner->reported);
    return strstr(tuner->reported, entry) == NULL &&
           snprintf(tuner->reported + length, sizeof tuner->reported - length, "%s", entry) > 0;
}

static bool is_banned(rt_context *context, const char *name) {
    char key[CHOICE_KEY_SIZE];
    write_ban(name, key);
    return choices_find(&context->tuner.made, key) != NULL;
}

/* Also in a run that needs no trial, since its choices were made without those kernels. */
static void warn_of_bans(rt_context *context) {
    tuning *tuner = &context->tuner;
    for (size_t i = 0; i < tuner->made.count; i++) {
        const char *key = tuner->made.items[i].key;
        if (strncmp(key, BAN, strlen(BAN)) == 0 && is_unreported(tuner, key + strlen(BAN))) {
            rt_say(context->observer, RT_WARNING,
                   "the kernel %s is left out, since it once stopped this kind of GPU; %s says how",
                   key + strlen(BAN),
                   tuner->made.path != NULL ? tuner->made.path : "that run's message");
        }
    }
}

/* One that is made of others is left out with them. */
static bool may_run(emitter *dry, const candidate *kernel, const span *what) {
    const char *const names[] = {kernel->name, kernel->parts[0], kernel->parts[1]};
    bool may = kernel->variant < 0 || emit_candidate(dry, kernel, what);
    for (size_t i = 0; may && kernel->variant >= 0 && i < 3 && names[i] != NULL; i++) {
        may =
            !is_listed(dry->context->tuner.without, names[i]) && !is_banned(dry->context, names[i]);
    }
    return may;
}

static const candidate *remembered(emitter *dry, const operation *op, const span *what,
                                   const char *key) {
    const char *name = choices_find(&dry->context->tuner.made, key);
    for (const candidate *each = op->candidates; name != NULL; each++) {
        if (strcmp(each->name, name) == 0) {
            return may_run(dry, each, what) ? each : NULL;
        }
        name = each->variant < 0 ? NULL : name;
    }
    return NULL;
}

/* A later entrant must be clearly faster, so that noise seldom changes the choice. */
static const entrant *winner_of(const entrant *entrants, size_t count) {
    static const double margin = 0.98;
    const entrant *best = NULL;
    for (const entrant *each = entrants; each < entrants + count; each++) {
        if (each->result == PASSED &&
            (best == NULL || (each->seconds > 0 && each->seconds < margin * best->seconds))) {
            best = each;
        }
    }
    return best != NULL ? best : &entrants[count - 1];
}

/* A choice that followed a failure stays out of the file, so that the next run warns again. */
static void conclude(rt_context *context, const char *key, const entrant *entrants, size_t count,
                     const candidate *winner) {
    char notes[MOST_CANDIDATES * (CHOICE_NAME_SIZE + 16)] = "";
    bool has_failure = false;
    for (const entrant *each = entrants; each < entrants + count; each++) {
        const size_t length = strlen(notes);
        if (each->result == PASSED && each->seconds > 0) {
            snprintf(notes + length, sizeof notes - length, "%s%s %.4g us", length > 0 ? ", " : "",
                     each->kernel->name, 1e6 * each->seconds);
        }
        has_failure |= each->result == FAILED;
        if (each->result == FAILED && is_unreported(&context->tuner, each->kernel->name)) {
            rt_say(context->observer, RT_WARNING,
                   "the kernel %s failed its self-test on %s, so %s runs instead: %s, in %s",
                   each->kernel->name, context->device.name, winner->name, each->reason, key);
        }
    }
    choices_set(&context->tuner.made, key, winner->name, has_failure ? NULL : notes);
}

/* The device is of no more use to this process, but the next can do without the kernel. */
static rt_status fail_trial(rt_context *context, const char *key, const entrant *entrants,
                            size_t count, rt_status status, rt_error *error) {
    for (const entrant *each = entrants; each < entrants + count; each++) {
        if (each->result == BROKE && each->kernel->variant >= 0) {
            char ban[CHOICE_KEY_SIZE];
            write_ban(each->kernel->name, ban);
            choices_set(&context->tuner.made, ban, "banned", each->reason);
            return RT_FAIL(error, status,
                           "the kernel %s stopped the GPU in its self-test: %s, in %s; run again "
                           "with --set cuda.without=%s%s",
                           each->kernel->name, each->reason, key, each->kernel->name,
                           context->tuner.made.path != NULL ? ", which the choice cache now implies"
                                                            : "");
        }
    }
    return status;
}

static void report_plain_product(rt_context *context, const rt_step *step) {
    const rt_tensor *weight = &step->inputs[RT_LINEAR_WEIGHT];
    if (weight->shape.extent[1] > 0 && !is_listed(context->tuner.without, "cublaslt.0") &&
        is_unreported(&context->tuner, "cublaslt")) {
        rt_say(context->observer, RT_WARNING,
               "cuBLASLt has no algorithm for a product of %lld × %lld × %lld; using the plain "
               "kernel, which is slower",
               (long long)step->outputs[0].shape.extent[0], (long long)weight->shape.extent[1],
               (long long)weight->shape.extent[0]);
    }
}

static rt_status choose(rt_context *context, const operation *op, const span *what,
                        const candidate **chosen, rt_error *error) {
    const tuning *tuner = &context->tuner;
    emitter dry = {context, error, .is_dry = true};
    char key[CHOICE_KEY_SIZE];
    write_key(op, what, key);
    cudnn_extend_key(context, what->steps[0], key);
    *chosen = tuner->tests ? remembered(&dry, op, what, key) : NULL;
    if (*chosen != NULL) {
        return dry.status;
    }
    entrant entrants[MOST_CANDIDATES];
    size_t count = 0;
    for (const candidate *each = op->candidates;
         count == 0 || (tuner->tests && each[-1].variant >= 0); each++) {
        if (each->variant < 0 || (!tuner->is_plain && may_run(&dry, each, what))) {
            entrants[count++] = (entrant){.kernel = each};
        }
    }
    RT_TRY(dry.status);
    *chosen = entrants[0].kernel;
    if ((*chosen)->variant == PLAIN && op->ops[0] == RT_OP_LINEAR && !tuner->is_plain) {
        report_plain_product(context, what->steps[0]);
    }
    if (count == 1) {
        return RT_OK;
    }
    const rt_status status = trial_run(context, op, what, entrants, count, error);
    if (status != RT_OK) {
        return fail_trial(context, key, entrants, count, status, error);
    }
    const candidate *winner = winner_of(entrants, count)->kernel;
    conclude(context, key, entrants, count, winner);
    const candidate *agreed = remembered(&dry, op, what, key);
    *chosen = agreed != NULL ? agreed : winner;
    return dry.status;
}

/* From the last step back, so that a join is tried against the best that its steps do without it.
 */
rt_status choose_kernels(rt_context *context, const rt_step *const *steps, size_t count,
                         step_kernels *chosen, rt_error *error) {
    static const candidate plain = {"plain", emit_only_kernel, .variant = PLAIN};
    static const candidate untried = {"plain", emit_only_kernel, .variant = GENERAL};
    warn_of_bans(context);
    for (size_t at = count; at-- > 0;) {
        const operation *op = operation_of(steps[at]);
        const candidate *kernel = context->tuner.is_plain ? &plain : &untried;
        RT_TRY(op != NULL ? choose(context, op, &(span){steps + at, 1, NULL}, &kernel, error)
                          : RT_OK);
        chosen[at] = (step_kernels){kernel, kernel, 1};
        if (at + 1 < count && shares_launch(steps + at, chosen + at)) {
            chosen[at].count += chosen[at + 1].count;
        }
        for (op = NULL; (op = next_join(op, steps + at, count - at)) != NULL;) {
            RT_TRY(
                choose(context, op, &(span){steps + at, op->count, chosen + at}, &kernel, error));
            if (kernel->variant != APART) {
                chosen[at].first = kernel;
                chosen[at].count = op->count;
            }
        }
    }
    return RT_OK;
}
