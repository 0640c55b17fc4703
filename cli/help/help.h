/* The help pages, written from what the core and the plugins declare. */
#ifndef RT_CLI_HELP_H
#define RT_CLI_HELP_H

#include "cli.h"

/* options.c */

/* Prints `left`, and then `right` from `column` on, broken into lines. */
void print_row(int column, const char *left, const char *right);

/* With a section, the option is shown the way that --set takes it. */
void print_option(const rt_option *option, const char *section);
void print_options(const rt_option *const *options, const char *section);
void print_global_options(const rt_runtime *runtime);
void print_backend_settings(const rt_runtime *runtime);

/* overview.c */

/* The models of every family in turn; NULL past the last. */
const rt_known_model *known_model(const rt_runtime *runtime, size_t index,
                                  const rt_plugin_info **family);
void print_overview(const rt_runtime *runtime);

/* task.c. It prints the options of the family called `word`, which may be NULL, or of the model
 * that the settings name, or else a line for each family. */
void print_task(const rt_runtime *runtime, const rt_config *config, const char *name,
                const char *word);

#endif
