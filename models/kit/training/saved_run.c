#include "training/saved_run.h"

#include "training/folder.h"

#include <unistd.h>

rt_status saved_run_identity(const recipe *given, json_t **identity, rt_error *error) {
    const training_folder folder = {.path = given->output};
    char path[PATH_MAX];
    json_t *state = NULL;
    if (given->resumes && folder.path != NULL &&
        access(folder_path(&folder, STATE_FILE, path), F_OK) == 0) {
        RT_TRY(folder_read_state(&folder, &state, error));
    }
    *identity = json_incref(json_object_get(state, "identity"));
    json_decref(state);
    return RT_OK;
}
