/* The rt program. It uses only the public interface. */
#ifndef RT_CLI_H
#define RT_CLI_H

#include "rt/rt.h"

#include <jansson.h>

/* main.c: the commands that are no model's task. The list ends in NULLs. */

typedef struct core_command {
    const char *name, *section, *operand, *summary;
} core_command;

extern const core_command core_commands[];

/* arguments.c */

typedef struct command_line {
    char **words; /* the arguments not yet taken, with NULL where a global option was */
    int count;
    bool help, version;
} command_line;

/* Takes out the global options, and applies --conf, then --set, then the other flags. */
rt_status take_global_options(command_line *line, rt_config *config, rt_error *error);

/* Takes out the first word, or gives NULL if there is none or it is an option. */
const char *take_name(command_line *line);

/* Takes all that is left as options of a core command, of a task, or of both; either may be NULL.
 */
rt_status take_command_options(command_line *line, const rt_runtime *runtime,
                               const core_command *command, const char *task, rt_config *config,
                               rt_error *error);

/* Writes "--top-p" for "top_p". */
#define FLAG_TEXT 64
const char *flag_of(const char *key, char text[FLAG_TEXT]);

/* help.c. With no command and no task, it lists them. */
void print_help(const rt_runtime *runtime, const core_command *command, const char *task);

/* terminal.c */

/* Sets up signals, and gives the observer that prints. */
rt_observer terminal_open(bool quiet);

/* Takes the live progress line off the screen, before something else is printed. */
void terminal_clear_progress(void);

/* Reports how the run ended and gives the exit status, or dies of the signal that stopped it. */
int terminal_close(rt_status status, rt_error *error);

/* json.c */

/* Prints and frees `value`, which is NULL if memory ran out. */
rt_status print_json(json_t *value, rt_error *error);

/* A JSON string, with '?' for bytes that are not UTF-8, as a path may have. */
json_t *json_text(const char *text);

/* Adds null for a number that is not finite. */
void json_set_figure(json_t *object, const char *key, double value);

/* quality.c. It changes the precisions in `config`, and opens runtimes of its own. */
rt_status command_quality(rt_config *config, const char *task, rt_observer terminal,
                          rt_error *error);

/* check.c */

/* Sets the keys that choose the backend with this name, or the one in this file. */
rt_status choose_checked_backend(const char *target, rt_config *config, rt_error *error);
rt_status command_check(rt_runtime *runtime, bool as_json, rt_error *error);

/* plugins.c, bench.c, pull.c */
rt_status command_plugins(const rt_runtime *runtime, bool as_json, rt_error *error);
rt_status command_bench(rt_runtime *runtime, const char *task, bool as_json, rt_error *error);
rt_status command_pull(rt_runtime *runtime, rt_error *error);

#endif
