/* The pickle machine, for protocols 2 to 5. Python's pickletools module documents the opcodes. */
#include "checkpoint/pickle.h"

#include <stdlib.h>

/* Each takes a bounded amount of memory, so this bounds that too. */
enum { MOST_STEPS = 1 << 22 };

/* clang-format off */
typedef enum opcode {
    MARK = '(', EMPTY_TUPLE = ')', STOP = '.', POP = '0', POP_MARK = '1', DUP = '2',
    BINBYTES = 'B', SHORT_BINBYTES = 'C', BINFLOAT = 'G', INT = 'I', BININT = 'J', BININT1 = 'K',
    BININT2 = 'M', NONE = 'N', BINPERSID = 'Q', REDUCE = 'R', BINSTRING = 'T',
    SHORT_BINSTRING = 'U', BINUNICODE = 'X', EMPTY_LIST = ']', APPEND = 'a', BUILD = 'b',
    GLOBAL = 'c', APPENDS = 'e', BINGET = 'h', LONG_BINGET = 'j', OBJ = 'o', BINPUT = 'q',
    LONG_BINPUT = 'r', SETITEM = 's', TUPLE = 't', SETITEMS = 'u', EMPTY_DICT = '}',
    PROTO = 0x80, NEWOBJ, EXT1, EXT2, EXT4, TUPLE1, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE, LONG1, LONG4,
    SHORT_BINUNICODE, BINUNICODE8, BINBYTES8, EMPTY_SET, ADDITEMS, FROZENSET, NEWOBJ_EX,
    STACK_GLOBAL, MEMOIZE, FRAME, BYTEARRAY8,
} opcode;

/* The bytes of the little-endian number that follows an opcode. */
static const uint8_t operand_bytes[256] = {
    [PROTO] = 1, [BININT1] = 1, [BINGET] = 1, [BINPUT] = 1, [EXT1] = 1, [LONG1] = 1,
    [SHORT_BINBYTES] = 1, [SHORT_BINSTRING] = 1, [SHORT_BINUNICODE] = 1,
    [BININT2] = 2, [EXT2] = 2,
    [BININT] = 4, [LONG_BINGET] = 4, [LONG_BINPUT] = 4, [EXT4] = 4, [LONG4] = 4,
    [BINBYTES] = 4, [BINSTRING] = 4, [BINUNICODE] = 4,
    [BINFLOAT] = 8, [FRAME] = 8, [BINBYTES8] = 8, [BINUNICODE8] = 8, [BYTEARRAY8] = 8,
};
/* clang-format on */

/* A fault is sticky. After one, `spare` stands in for whatever value could not be had, so a step
 * runs to its end unchecked. */
typedef struct machine {
    mapped_file input;
    pickle *parsed;
    pickled_list stack; /* NULL is a mark */
    pickled_list memo;
    size_t steps;
    const char *fault;
    pickled spare;
} machine;

static const char no_memory[] = "out of memory";

static pickled *fail(machine *state, const char *fault) {
    state->fault = state->fault != NULL ? state->fault : fault;
    return &state->spare;
}

static void add(machine *state, pickled_list *list, pickled *value) {
    pickled **place = state->fault != NULL ? NULL
                                           : list_push(&list->items, &list->count, &list->capacity,
                                                       sizeof(pickled *));
    if (place == NULL) {
        fail(state, no_memory);
        return;
    }
    *place = value;
}

static mapped_file take(machine *state, uint64_t bytes) {
    if (bytes > state->input.bytes) {
        fail(state, "it ends early, so the file may be truncated");
        bytes = 0;
    }
    const mapped_file taken = {state->input.data, bytes};
    state->input = (mapped_file){taken.data + bytes, state->input.bytes - bytes};
    return taken;
}

static mapped_file take_line(machine *state) {
    const unsigned char *end = memchr(state->input.data, '\n', state->input.bytes);
    const mapped_file line =
        take(state, end != NULL ? (uint64_t)(end - state->input.data) : UINT64_MAX);
    take(state, 1);
    return line;
}

static uint64_t little_endian(mapped_file bytes) {
    uint64_t number = 0;
    memcpy(&number, bytes.data, bytes.bytes);
    return number;
}

static pickled *push(machine *state, pickle_kind kind) {
    pickled *value = calloc(1, sizeof *value);
    if (value == NULL) {
        return fail(state, no_memory);
    }
    value->kind = kind;
    value->older = state->parsed->newest;
    state->parsed->newest = value;
    add(state, &state->stack, value);
    return value;
}

/* The value with `depth` others above it. */
static pickled *peek(machine *state, size_t depth) {
    const size_t count = state->stack.count;
    pickled *value = depth < count ? state->stack.items[count - 1 - depth] : NULL;
    return value != NULL ? value : fail(state, "an opcode lacks its operand");
}

static void drop(machine *state, size_t count) {
    state->stack.count -= count < state->stack.count ? count : state->stack.count;
}

static pickled *pop(machine *state) {
    pickled *value = peek(state, 0);
    drop(state, 1);
    return value;
}

/* Takes the newest mark out of the stack, and gives the number of values that were above it. */
static size_t take_mark(machine *state) {
    for (size_t above = 0; above < state->stack.count; above++) {
        pickled **place = &state->stack.items[state->stack.count - 1 - above];
        if (*place == NULL) {
            memmove(place, place + 1, above * sizeof(pickled *));
            state->stack.count--;
            return above;
        }
    }
    fail(state, "an opcode lacks its mark");
    return 0;
}

/* Moves the top `count` values into the list or dict below them. */
static void extend(machine *state, pickle_kind kind, size_t count) {
    pickled *target = peek(state, count);
    if ((target->kind != kind && target->kind != PICKLE_INSTANCE) ||
        (kind == PICKLE_DICT && count % 2 != 0)) {
        fail(state, "items are added to what cannot hold them");
    }
    target->kind = kind;
    for (size_t left = count; left > 0; left--) {
        add(state, &target->items, peek(state, left - 1));
    }
    drop(state, count);
}

static void make_tuple(machine *state, size_t count) {
    pickled **items = count > 0 ? calloc(count, sizeof(pickled *)) : NULL;
    if (count > 0 && items == NULL) {
        fail(state, no_memory);
        return;
    }
    for (size_t left = count; left > 0; left--) {
        items[left - 1] = pop(state);
    }
    pickled *tuple = push(state, PICKLE_LIST);
    tuple->items.items = items;
    tuple->items.count = tuple->items.capacity = count;
}

static void make_long(machine *state, mapped_file bytes) {
    if (bytes.bytes > sizeof(int64_t)) {
        push(state, PICKLE_NONE);
        return;
    }
    const bool is_negative = bytes.bytes > 0 && bytes.data[bytes.bytes - 1] >= 0x80;
    int64_t number = is_negative ? -1 : 0;
    memcpy(&number, bytes.data, bytes.bytes);
    push(state, PICKLE_INTEGER)->integer = number;
}

/* Python 2 writes an integer of 33 to 64 bits this way, whatever the protocol. */
static void make_decimal(machine *state, mapped_file line) {
    char digits[24] = "";
    memcpy(digits, line.data, line.bytes < sizeof digits ? line.bytes : 0);
    push(state, PICKLE_INTEGER)->integer = strtoll(digits, NULL, 10);
}

static void make_global(machine *state) {
    const pickled *name = pop(state);
    const pickled *module = pop(state);
    if (name->kind != PICKLE_TEXT || module->kind != PICKLE_TEXT) {
        fail(state, "a global's name is not text");
    }
    pickled *global = push(state, PICKLE_GLOBAL);
    global->module = module;
    global->name = name;
}

static void make_instance(machine *state) {
    const pickled *arguments = pop(state);
    const pickled *maker = pop(state);
    if (!pickle_is_global(maker, "OrderedDict")) {
        pickled *instance = push(state, PICKLE_INSTANCE);
        instance->maker = maker;
        instance->arguments = arguments;
        return;
    }
    /* Python 2 passes the items as a list of pairs, where Python 3 sets them afterwards. */
    pickled *dict = push(state, PICKLE_DICT);
    const pickled *pairs = pickle_item(arguments, 0);
    for (size_t i = 0; pickle_item(pickle_item(pairs, i), 1) != NULL; i++, state->steps++) {
        add(state, &dict->items, pickle_item(pairs, i)->items.items[0]);
        add(state, &dict->items, pickle_item(pairs, i)->items.items[1]);
    }
}

static void set_state(machine *state) {
    const pickled *given = pop(state);
    pickled *target = peek(state, 0);
    if (target->kind == PICKLE_INSTANCE) {
        target->state = given;
    }
}

/* A pickler numbers its memo in order, so a valid index never exceeds the count of opcodes read. */
static void remember(machine *state, uint64_t index) {
    if (index > state->steps) {
        fail(state, "a memo index is out of order");
    }
    while (state->fault == NULL && state->memo.count <= index) {
        add(state, &state->memo, NULL);
    }
    if (state->fault == NULL) {
        state->memo.items[index] = peek(state, 0);
    }
}

static void recall(machine *state, uint64_t index) {
    pickled *value = index < state->memo.count ? state->memo.items[index] : NULL;
    add(state, &state->stack, value != NULL ? value : fail(state, "a memo index is unknown"));
}

/* False if the opcode is not one that makes a value from the input alone. */
static bool make_constant(machine *state, opcode code, mapped_file operand) {
    const uint64_t number = little_endian(operand);
    switch (code) {
    case NONE:
    case EXT1:
    case EXT2:
    case EXT4:
        push(state, PICKLE_NONE);
        return true;
    case NEWTRUE:
    case NEWFALSE:
        push(state, PICKLE_BOOLEAN)->integer = code == NEWTRUE;
        return true;
    case BININT1:
    case BININT2:
        push(state, PICKLE_INTEGER)->integer = (int64_t)number;
        return true;
    case BININT:
        make_long(state, operand);
        return true;
    case LONG1:
    case LONG4:
        make_long(state, take(state, number));
        return true;
    case INT:
        make_decimal(state, take_line(state));
        return true;
    case BINFLOAT:
        memcpy(&push(state, PICKLE_FLOAT)->number, &(uint64_t){__builtin_bswap64(number)},
               sizeof(double));
        return true;
    case SHORT_BINSTRING:
    case BINSTRING:
    case SHORT_BINUNICODE:
    case BINUNICODE:
    case BINUNICODE8:
        push(state, PICKLE_TEXT)->text = take(state, number);
        return true;
    case SHORT_BINBYTES:
    case BINBYTES:
    case BINBYTES8:
    case BYTEARRAY8:
        push(state, PICKLE_BYTES)->text = take(state, number);
        return true;
    case EMPTY_TUPLE:
    case EMPTY_LIST:
    case EMPTY_SET:
        push(state, PICKLE_LIST);
        return true;
    case EMPTY_DICT:
        push(state, PICKLE_DICT);
        return true;
    case GLOBAL:
        push(state, PICKLE_TEXT)->text = take_line(state);
        push(state, PICKLE_TEXT)->text = take_line(state);
        make_global(state);
        return true;
    default:
        return false;
    }
}

static void operate(machine *state, opcode code, uint64_t number) {
    switch (code) {
    case PROTO:
    case FRAME:
        break;
    case STOP:
        state->parsed->root = pop(state);
        break;
    case MARK:
        add(state, &state->stack, NULL);
        break;
    case POP:
        drop(state, 1);
        break;
    case POP_MARK:
        drop(state, take_mark(state));
        break;
    case DUP:
        add(state, &state->stack, peek(state, 0));
        break;
    case BINPUT:
    case LONG_BINPUT:
    case MEMOIZE:
        remember(state, code == MEMOIZE ? state->memo.count : number);
        break;
    case BINGET:
    case LONG_BINGET:
        recall(state, number);
        break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        make_tuple(state, (size_t)code - TUPLE1 + 1);
        break;
    case TUPLE:
    case FROZENSET:
        make_tuple(state, take_mark(state));
        break;
    case APPEND:
    case APPENDS:
    case ADDITEMS:
        extend(state, PICKLE_LIST, code == APPEND ? 1 : take_mark(state));
        break;
    case SETITEM:
    case SETITEMS:
        extend(state, PICKLE_DICT, code == SETITEM ? 2 : take_mark(state));
        break;
    case STACK_GLOBAL:
        make_global(state);
        break;
    case REDUCE:
    case NEWOBJ:
    case NEWOBJ_EX:
        drop(state, code == NEWOBJ_EX);
        make_instance(state);
        break;
    case OBJ:
        drop(state, take_mark(state));
        push(state, PICKLE_INSTANCE);
        break;
    case BUILD:
        set_state(state);
        break;
    case BINPERSID: {
        const pickled *description = pop(state);
        push(state, PICKLE_PERSISTENT)->arguments = description;
        break;
    }
    default:
        fail(state, "an opcode is not of protocols 2 to 5");
    }
}

rt_status pickle_read(mapped_file *input, pickle *parsed, rt_error *error) {
    *parsed = (pickle){NULL, NULL};
    machine state = {.input = *input, .parsed = parsed};
    size_t at = 0;
    while (parsed->root == NULL && state.fault == NULL && state.steps++ < MOST_STEPS) {
        at = input->bytes - state.input.bytes;
        const opcode code = (opcode)little_endian(take(&state, 1));
        const mapped_file operand = take(&state, operand_bytes[code]);
        if (!make_constant(&state, code, operand)) {
            operate(&state, code, little_endian(operand));
        }
    }
    free(state.stack.items);
    free(state.memo.items);
    free(state.spare.items.items);
    *input = state.input;
    if (state.fault == NULL) {
        return parsed->root != NULL
                   ? RT_OK
                   : RT_FAIL(error, RT_ERROR_INPUT, "the pickle is over the limit of %d opcodes",
                             MOST_STEPS);
    }
    parsed->root = NULL;
    return state.fault == no_memory
               ? RT_FAIL_MEMORY(error)
               : RT_FAIL(error, RT_ERROR_INPUT, "the pickle is damaged at its byte %zu: %s", at,
                         state.fault);
}

void pickle_free(pickle *parsed) {
    while (parsed->newest != NULL) {
        pickled *value = parsed->newest;
        parsed->newest = value->older;
        free(value->items.items);
        free(value);
    }
}
