/* What torch.save writes: a pickle, in which each tensor is a view of a storage that lies elsewhere
 * in the file. Errors here leave the file's name for the caller to add. */
#ifndef RT_CHECKPOINT_TORCH_H
#define RT_CHECKPOINT_TORCH_H

#include "checkpoint/pickle.h"

typedef struct torch_file {
    mapped_file whole;
    pickle contents;
    json_t *storages; /* by key, [offset, bytes], which lie within `whole` */
} torch_file;

/* How a pickle refers to a storage. */
typedef struct torch_reference {
    char key[64];
    const element_type *type;
    int64_t first; /* in elements; only the older format has views of storages */
} torch_reference;

/* torch_tensor.c */

/* False if the key is not text, or is too long for any that torch writes. */
bool torch_read_key(const pickled *text, torch_reference *reference);

/* False if the value does not refer to a storage of a known type. */
bool torch_read_reference(const pickled *value, torch_reference *reference);

/* If the value is a dense tensor or a parameter, the arguments that rebuild it; else NULL. */
const pickled *torch_tensor_arguments(const pickled *value);

/* Fills in all of the entry but its name. The error is a predicate, such as "has a bad shape". */
rt_status torch_read_tensor(const torch_file *file, const pickled *arguments,
                            checkpoint_entry *entry, rt_error *error);

/* torch_names.c: gives the checkpoint the file's tensors and scalars. */
rt_status torch_list(rt_checkpoint *checkpoint, const torch_file *file, rt_error *error);

#endif
