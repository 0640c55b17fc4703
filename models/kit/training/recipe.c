#include "training/recipe.h"

#include "driver/driver.h"

#include <math.h>

#define WHOLE(key, usual, smallest, ...)                                                           \
    const rt_option train_##key = RT_OPTION(#key, .type = RT_OPTION_INTEGER, .fallback = (usual),  \
                                            .least = (smallest), .most = INT32_MAX, __VA_ARGS__)
#define NUMBER(key, usual, largest, what)                                                          \
    const rt_option train_##key =                                                                  \
        RT_OPTION(#key, .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = (usual),         \
                  .most = (largest), .help = (what))
#define WORD(key, usual, words_list, what)                                                         \
    const rt_option train_##key = RT_OPTION(#key, .type = RT_OPTION_WORD, .fallback = (usual),     \
                                            .words = (words_list), .help = (what))
#define FLAG(key, what)                                                                            \
    const rt_option train_##key =                                                                  \
        RT_OPTION(#key, .type = RT_OPTION_FLAG, .fallback = "false", .help = (what))

const rt_option train_data = RT_OPTION("data", .placeholder = "FILE", .help = "what to learn from");
const rt_option train_output =
    RT_OPTION("output", .is_output = true, .letter = 'o', .placeholder = "FOLDER",
              .help = "for the model, its state and its metrics");
FLAG(resume, "go on from the folder's state, if it has one");
WHOLE(epochs, "10", 1, .placeholder = "N", .help = "how often to go through the data");
WHOLE(steps, NULL, 1, .placeholder = "N", .help = "how many steps to take, instead of --epochs");
WHOLE(micro_batch, "auto", 1, .placeholder = "N|auto", .words = "auto",
      .help = "the examples in one forward pass; auto is the most that fit");
WORD(recompute, "auto", "auto|yes|no", "save memory by computing each block twice");
WHOLE(patience, "none", 1, .placeholder = "N|none", .words = "none",
      .help = "stop after this many checks with no better validation loss");
NUMBER(save_every, "300", 1e9, "seconds between checkpoints");
WHOLE(batch, "16", 1, .placeholder = "N", .help = "the examples in one step");
const rt_option train_optimiser =
    RT_OPTION("optimiser", .type = RT_OPTION_WORD, .fallback = "adamw", .words = "adamw|adam",
              .aliases = "optimizer", .help = "adam adds the decay to the gradient");
NUMBER(rate, "1e-4", 1e6, "the learning rate at its peak");
WORD(schedule, "cosine", SCHEDULE_WORDS, "how the rate falls");
WHOLE(warm_up, "0", 0, .placeholder = "N", .help = "steps over which the rate rises");
NUMBER(final_rate, "0", 1e6, "what the rate falls to");
WHOLE(period, "100", 1, .placeholder = "N",
      .help = "epochs before the first restart; it then doubles");
NUMBER(beta1, "0.9", 0.999999, "how much of the gradient's mean a step keeps");
NUMBER(beta2, "0.999", 0.999999, "the same for its square");
const rt_option train_epsilon =
    RT_OPTION("epsilon", .type = RT_OPTION_NUMBER, .placeholder = "X", .fallback = "1e-8",
              .least = 1e-12, .most = 1e6, .help = "added to the root of that");
NUMBER(decay, "0.01", 1e3, "weight decay");
FLAG(decay_vectors, "decay biases and gains too");
NUMBER(clip, "1", 1e30, "the gradient's greatest norm; 0 for none");
NUMBER(dropout, "0.1", 0.99, "the share of numbers dropped");
NUMBER(validation, "0.05", 0.9, "the share of the data to hold out");
WHOLE(check_every, "epoch", 1, .placeholder = "N|epoch", .words = "epoch",
      .help = "steps between validations and lines of the log");
WORD(keep, "best", "best|last",
     "which step's weights become the model; best is by validation loss");

rt_setting recipe_setting(const rt_job *job, const rt_option *option) {
    const rt_option *own = job_option(job, option->key);
    return rt_config_get(job->config, "train", own != NULL ? own : option);
}

static int64_t whole_or_zero(const rt_job *job, const rt_option *option) {
    const rt_setting found = recipe_setting(job, option);
    return found.text == NULL || found.word >= 0 ? 0 : found.integer;
}

rt_status recipe_read(const rt_job *job, rt_precision precision, recipe *options, rt_error *error) {
    *options = (recipe){.data = recipe_setting(job, &train_data).text,
                        .output = job->benchmark ? NULL : recipe_setting(job, &train_output).text,
                        .resumes = recipe_setting(job, &train_resume).integer != 0,
                        .epochs = whole_or_zero(job, &train_epochs),
                        .steps = whole_or_zero(job, &train_steps),
                        .batch = whole_or_zero(job, &train_batch),
                        .micro_batch = whole_or_zero(job, &train_micro_batch),
                        .recompute = (choice)recipe_setting(job, &train_recompute).word,
                        .is_adam = recipe_setting(job, &train_optimiser).word == 1,
                        .decays_vectors = recipe_setting(job, &train_decay_vectors).integer != 0,
                        .rate = recipe_setting(job, &train_rate).number,
                        .final_rate = recipe_setting(job, &train_final_rate).number,
                        .betas = {recipe_setting(job, &train_beta1).number,
                                  recipe_setting(job, &train_beta2).number},
                        .epsilon = recipe_setting(job, &train_epsilon).number,
                        .decay = recipe_setting(job, &train_decay).number,
                        .clip = recipe_setting(job, &train_clip).number,
                        .schedule = (schedule)recipe_setting(job, &train_schedule).word,
                        .warm_up = whole_or_zero(job, &train_warm_up),
                        .period = whole_or_zero(job, &train_period),
                        .dropout = recipe_setting(job, &train_dropout).number,
                        .validation = recipe_setting(job, &train_validation).number,
                        .check_every = whole_or_zero(job, &train_check_every),
                        .patience = whole_or_zero(job, &train_patience),
                        .keeps_best = recipe_setting(job, &train_keep).word == 0,
                        .save_every = recipe_setting(job, &train_save_every).number};
    /* A flag must beat an INI file's other way to say how long, and either beats a default. */
    const rt_setting epochs = recipe_setting(job, &train_epochs);
    const rt_setting steps = recipe_setting(job, &train_steps);
    if (epochs.given && (!steps.given || (epochs.file == NULL && steps.file != NULL))) {
        options->steps = 0;
    }
    if (rt_precision_is_quantised(precision)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "training takes --precision f32 or bf16");
    }
    if (options->data == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "train needs --data FILE");
    }
    if (options->output == NULL && !job->benchmark && job->dry_run == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "train needs -o FOLDER for the model");
    }
    return RT_OK;
}

void recipe_take_sizes(const rt_job *job, const char *start, const recipe_size *sizes) {
    for (; sizes->option != NULL; sizes++) {
        const rt_setting asked = recipe_setting(job, sizes->option);
        if (start == NULL) {
            *sizes->size = asked.integer;
        } else if (asked.given && asked.integer != *sizes->size) {
            rt_say(job->observer, RT_WARNING, "%s: ignored, since %s has its own sizes",
                   asked.origin, start);
        }
    }
}

bool recipe_record(const rt_job *job, const rt_option *const *options, json_t *object) {
    for (; *options != NULL; options++) {
        const rt_setting found = recipe_setting(job, *options);
        json_t *value = found.word >= 0                        ? json_pack("[i]", found.word)
                        : (*options)->type == RT_OPTION_NUMBER ? json_real(found.number)
                                                               : json_integer(found.integer);
        if (json_object_set_new(object, (*options)->key, value) != 0) {
            return false;
        }
    }
    return true;
}

/* Warm-up, stable, decay. Of the steps after the warm-up, 80% have the peak rate. It then falls
 * along a line to a tenth of it at 98%, and along another to a hundredth. */
static double fallen_by_wsd(int64_t step, int64_t steps) {
    const double stable = fmax(1, floor(0.8 * (double)steps));
    const double taper = fmax(1, floor(0.98 * (double)steps));
    const double done = (double)step + 1;
    return done <= stable  ? 0
           : done <= taper ? 0.9 * (done - stable) / (taper - stable)
                           : 0.9 + 0.09 * (done - taper) / ((double)steps - taper);
}

double recipe_rate(const recipe *options, int64_t step, int64_t total, int64_t epoch) {
    double fallen = 0;
    if (options->schedule == SCHEDULE_COSINE && step > options->warm_up) {
        fallen = (double)(step - options->warm_up) / (double)(total - options->warm_up);
    } else if (options->schedule == SCHEDULE_RESTARTS) {
        int64_t period = options->period;
        for (; epoch >= period; period *= 2) {
            epoch -= period;
        }
        fallen = (double)epoch / (double)period;
    }
    const double span = options->rate - options->final_rate;
    const double rate = options->schedule == SCHEDULE_WSD
                            ? options->rate - span * fallen_by_wsd(step - options->warm_up,
                                                                   total - options->warm_up)
                            : options->final_rate + span * (1 + cos(M_PI * fallen)) / 2;
    return step < options->warm_up ? rate * (double)(step + 1) / (double)options->warm_up : rate;
}
