/* Runs a child process to its end. It writes to files in memory, so it never waits for a reader. */
#include "bench.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static rt_status fail_system(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_IO, "cannot run a process for the benchmark: %s",
                   strerror(errno));
}

static rt_status take_text(int file, char **text, rt_error *error) {
    struct stat facts;
    if (fstat(file, &facts) != 0) {
        return fail_system(error);
    }
    *text = calloc((size_t)facts.st_size + 1, 1);
    if (*text == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    return pread(file, *text, (size_t)facts.st_size, 0) >= 0 ? RT_OK : fail_system(error);
}

static rt_status wait_for(pid_t child, int *exit_status, rt_error *error) {
    int ending;
    pid_t ended;
    while ((ended = waitpid(child, &ending, 0)) < 0 && errno == EINTR && !terminal_is_stopped()) {
    }
    if (terminal_is_stopped()) {
        return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
    }
    if (ended < 0) {
        return fail_system(error);
    }
    *exit_status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
    return RT_OK;
}

rt_status child_run(int (*body)(void *context), void *context, bool keeps_messages,
                    child_result *result, rt_error *error) {
    *result = (child_result){0, NULL, NULL};
    const int output = memfd_create("output", MFD_CLOEXEC);
    const int messages = memfd_create("messages", MFD_CLOEXEC);
    fflush(stdout);
    const pid_t child = output >= 0 && messages >= 0 ? start_child() : -1;
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        dup2(keeps_messages ? messages : STDERR_FILENO, STDERR_FILENO);
        _exit(body(context));
    }
    rt_status status =
        child < 0 ? fail_system(error) : wait_for(child, &result->exit_status, error);
    status = status == RT_OK ? take_text(output, &result->output, error) : status;
    status = status == RT_OK ? take_text(messages, &result->messages, error) : status;
    if (output >= 0) {
        close(output);
    }
    if (messages >= 0) {
        close(messages);
    }
    return status;
}
