/* Rows of options, and the two pages that belong to no command. */
#include "help.h"

enum { PAGE_WIDTH = 100, OPTION_COLUMN = 28 };

/* How much of the text goes on a line of this width. A word is never cut. */
static int fitting_length(const char *text, size_t width) {
    size_t length = strcspn(text, " ");
    while (text[length] != '\0') {
        const size_t longer = length + 1 + strcspn(text + length + 1, " ");
        if (longer > width) {
            break;
        }
        length = longer;
    }
    return (int)length;
}

void print_row(int column, const char *left, const char *right) {
    int used = printf("  %s", left);
    if (used >= column) {
        putchar('\n');
        used = 0;
    }
    do {
        const int length = fitting_length(right, (size_t)(PAGE_WIDTH - column));
        printf("%*s%.*s\n", column - used, "", length, right);
        right += length + (right[length] == ' ');
        used = 0;
    } while (*right != '\0');
}

void print_option(const rt_option *option, const char *section) {
    const bool is_flag = option->type == RT_OPTION_FLAG;
    const char *value = option->placeholder != NULL ? option->placeholder : option->words;
    value = value != NULL ? value : "VALUE";
    char left[256];
    char flag[FLAG_TEXT];
    if (section != NULL) {
        snprintf(left, sizeof left, "%s.%s=%s", section, option->key, value);
    } else if (option->is_operand) {
        snprintf(left, sizeof left, "%s, %s %s", value, flag_of(option->key, flag), value);
    } else {
        const char letter[] = {'-', option->letter, ',', ' ', '\0'};
        snprintf(left, sizeof left, "%s%s %s", option->letter != 0 ? letter : "",
                 flag_of(option->key, flag), is_flag ? "" : value);
    }
    char right[RT_MESSAGE_SIZE];
    const bool has_default = !is_flag && option->fallback != NULL;
    snprintf(right, sizeof right, "%s%s%s%s", option->help, has_default ? " [" : "",
             has_default ? option->fallback : "", has_default ? "]" : "");
    print_row(OPTION_COLUMN, left, right);
    for (const char *alias = option->aliases; alias != NULL; alias = strchr(alias, '|')) {
        alias += *alias == '|';
        snprintf(right, sizeof right, "also --%.*s", (int)strcspn(alias, "|"), alias);
        print_row(OPTION_COLUMN, "", right);
    }
}

void print_options(const rt_option *const *options, const char *section) {
    for (; options != NULL && *options != NULL; options++) {
        print_option(*options, section);
    }
}

void print_global_options(const rt_runtime *runtime) {
    (void)runtime;
    puts("Every command takes these, before or after its name. Defaults are in brackets.\n");
    print_options(program_options, NULL);
    print_options(adapter_options(), NULL);
    print_options(rt_core_options("runtime"), NULL);
}

void print_backend_settings(const rt_runtime *runtime) {
    puts("Give a backend's setting as --set BACKEND.KEY=VALUE, or under [BACKEND] in an INI file.\n"
         "Defaults are in brackets. 'rt plugins' says which backends can start here.");
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        if (plugin->backend != NULL) {
            printf("\n%s: %s\n", plugin->name, plugin->summary);
            print_options(plugin->backend->options, plugin->name);
        }
    }
}
