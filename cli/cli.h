/* The rt program. It uses only the public interface. */
#ifndef RT_CLI_H
#define RT_CLI_H

#include "json_text.h"
#include "rt/rt.h"

#include <jansson.h>
#include <sys/types.h>

/* What the command line asks for. */
typedef struct request {
    const struct core_command *command; /* NULL for a model's task */
    const char *task;                   /* or NULL */
    const char *operand;                /* or NULL */
    const char *const *list;            /* the operands of a command that takes a list */
    size_t list_count;
    const char *const *typed; /* all the program's arguments, ending in NULL */
    bool as_json;
    double started; /* the program, by rt_clock_seconds */
    rt_config *config;
    rt_observer observer;
    rt_runtime *runtime;
} request;

typedef enum operand_kind { TAKES_NOTHING, TAKES_WORD, TAKES_TASK, TAKES_LIST } operand_kind;

/* A command that is no model's task. Its name may be two words, of which the first is a command. */
typedef struct core_command {
    const char *name, *section, *operand, *summary;
    operand_kind takes;
    const char *needs;   /* what to ask for if the word or task is missing; NULL if it may be */
    int task_follows;    /* if not 0, a task and its options may follow this many of a list */
    bool opens_runtimes; /* so the request has none */
    /* Turns the operand into settings, before the runtime opens. May be NULL. */
    rt_status (*prepare)(const request *asked, rt_error *error);
    rt_status (*run)(const request *asked, rt_error *error);
} core_command;

extern const core_command bench_command, budget_command, compare_command, quality_command,
    estimate_command, models_command, plugins_command, check_command, completion_command;

/* arguments.c */

typedef struct command_line {
    char **words; /* the arguments not yet taken, with NULL where a global option was */
    int count;
    bool help, version;
} command_line;

/* The global options that are no key of [runtime]. */
extern const rt_option *const program_options[];

/* The keys of [model] after `path`, whose flags have their own names. */
const rt_option *const *adapter_options(void);

/* Takes out the global options, and applies --conf, then --set, then the other flags. */
rt_status take_global_options(command_line *line, rt_config *config, rt_error *error);

/* Takes out the first word, or gives NULL if there is none or it is an option. */
const char *take_name(command_line *line);

/* Takes all that is left as options of a core command, of a task, or of both; either may be NULL.
 * If the command takes a list of operands, they are what it leaves. */
rt_status take_command_options(command_line *line, const rt_runtime *runtime,
                               const core_command *command, const char *task, rt_config *config,
                               rt_error *error);

/* Writes "--top-p" for "top_p". */
#define FLAG_TEXT 64
const char *flag_of(const char *key, char text[FLAG_TEXT]);

/* commands.c */

/* Ends in NULL. */
extern const core_command *const core_commands[];

/* The command with this name of one word or two; `second` may be NULL. NULL if there is none. */
const core_command *find_command(const char *first, const char *second);

/* The second word of a name such as "bench quality", if `first` is its first; or NULL. */
const char *second_word(const core_command *longer, const char *first);

rt_setting core_setting(const rt_config *config, const char *section, const char *key);

/* Takes all that is left of the line into the request and its config, or prints the help. */
rt_status read_request(command_line *line, const rt_runtime *runtime, request *asked,
                       rt_error *error);

/* help/task.c */

/* NULL if the plugin is no family, or lacks the task. */
const rt_task *task_of(const rt_plugin_info *plugin, const char *name);

/* The option with which the task needs no model, or NULL. */
const rt_option *modelless_option(const rt_task *task);

/* The model that the settings name, or NULL. An adapter's base comes first, as it has the family.
 */
const char *named_model(const rt_config *config);

/* help/pages.c */

/* A page of `rt help` that is no command's. */
typedef struct help_topic {
    const char *name, *summary;
    void (*print)(const rt_runtime *runtime);
} help_topic;

/* The last has no name. */
extern const help_topic help_topics[];

/* False if no topic has that name. */
bool print_topic(const rt_runtime *runtime, const char *name);

/* With no command and no task, it lists them. `word` follows a task, and may name a family. */
void print_help(const rt_runtime *runtime, const request *asked, const char *word);

/* terminal.c */

/* Sets up signals, and gives the observer that prints. */
rt_observer terminal_open(bool quiet);

/* From then on a signal does not end the program, but only asks it to stop. The observer does this
 * at its first progress. */
void terminal_catch_signals(void);
bool terminal_is_stopped(void);

/* What to say if a signal stops the job and its error does not tell of --resume. While it is NULL,
 * a signal ends the program in silence. */
void terminal_set_stop_hint(const char *line);

/* The line that a finished job ends with. */
void terminal_summarise(const rt_work *work, double seconds);

/* Takes the live progress line off the screen, before something else is printed. */
void terminal_clear_progress(void);

/* Sets a nonzero status without an error: for a missed budget, say, or 128 + the signal that killed
 * a child. */
void terminal_set_exit_status(int status);

/* Reports how the run ended and gives the exit status, or dies of the signal that stopped it. */
int terminal_close(rt_status status, rt_error *error);

/* Prints and frees `value`, which is NULL if memory ran out. */
rt_status print_json(json_t *value, rt_error *error);

/* Adds null for a number that is not finite. */
void json_set_figure(json_t *object, const char *key, double value);

/* lane_processes.c. As fork, but the child is stopped when its parent dies. */
pid_t start_child(void);

/* lanes.c */

/* Whether the task takes --shard and --resume. If so, *output is its -o, or NULL. */
bool is_long_job(const rt_runtime *runtime, const rt_config *config, const char *task,
                 const char **output);

/* It runs the task if that is to use several devices, or was begun on them. No device may
 * have been touched. */
rt_status command_lanes(rt_runtime *runtime, rt_config *config, const char *task,
                        const rt_observer *terminal, rt_work *work, bool *has_run, rt_error *error);

#endif
