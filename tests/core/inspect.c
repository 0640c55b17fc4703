/* inspect PATH [KEY...] prints what a model plugin would see of a checkpoint, for the Python tests.
 * Fields are parted by tabs. */
#include <rt/checkpoint.h>
#include <rt/rt.h>

#include <inttypes.h>

/* The name, the shape, and the values or why they cannot be read. A large tensor's are left out. */
static void print_tensor(rt_checkpoint *checkpoint, const char *name) {
    static float values[1 << 20];
    const rt_shape shape = *rt_checkpoint_shape(checkpoint, name);
    printf("tensor\t%s\t", name);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        printf("%" PRId64 " ", shape.extent[axis]);
    }
    putchar('\t');
    rt_error error;
    const int64_t count = rt_shape_count(&shape);
    if (count > (int64_t)(sizeof values / sizeof values[0])) {
        printf("!large");
    } else if (rt_checkpoint_read(checkpoint, name, shape, values, &error) != RT_OK) {
        printf("!%s", error.message);
    } else {
        for (int64_t i = 0; i < count; i++) {
            printf("%.9g ", values[i]);
        }
    }
    putchar('\n');
}

static void print_setting(const rt_checkpoint *checkpoint, const char *key) {
    rt_error error;
    int64_t integer = INT64_MIN;
    double number = 0;
    if (rt_checkpoint_text(checkpoint, key) != NULL) {
        printf("text\t%s\t%s\n", key, rt_checkpoint_text(checkpoint, key));
    } else if (rt_checkpoint_integer(checkpoint, key, -INT64_MAX, INT64_MAX, &integer, &error)) {
        rt_checkpoint_number(checkpoint, key, -1e300, 1e300, &number, &error);
        printf("number\t%s\t%.17g\n", key, number);
    } else if (integer != INT64_MIN) {
        printf("integer\t%s\t%" PRId64 "\n", key, integer);
    }
}

int main(int count, char **words) {
    rt_checkpoint *checkpoint;
    rt_error error;
    /* The families say which of a folder's files are not the model. */
    rt_runtime *runtime = NULL;
    const rt_status status = rt_runtime_open(NULL, NULL, &runtime, &error);
    rt_runtime_close(runtime);
    if (status != RT_OK || rt_checkpoint_open(words[1], &checkpoint, &error) != RT_OK) {
        fprintf(stderr, "%s\n", error.message);
        return error.status == RT_ERROR_INPUT ? 2 : 1;
    }
    /* From the last, since a tensor that has been read leaves the list. */
    size_t tensors = 0;
    while (rt_checkpoint_unused(checkpoint, tensors) != NULL) {
        tensors++;
    }
    while (tensors-- > 0) {
        print_tensor(checkpoint, rt_checkpoint_unused(checkpoint, tensors));
    }
    for (int i = 2; i < count; i++) {
        print_setting(checkpoint, words[i]);
    }
    rt_checkpoint_close(checkpoint);
    return 0;
}
