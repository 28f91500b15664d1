/* Run a plan as a Python built-in: match the arguments, allocate the results, take the steps.
 *
 * This uses only CPython's stable ABI, declared here so that no Python headers are needed.
 * runtime/words.py writes the words that it reads.
 */
typedef struct object object;
typedef struct {
    void *data;
    object *owner;
    intptr_t bytes, itemsize;
    int readonly, rank;
    char *format;
    intptr_t *shape, *strides, *suboffsets;
    void *internal;
} buffer_view;
typedef struct {
    const char *name;
    object *(*function)(object *, object *);
    int flags;
    const char *doc;
} method;
enum { METH_O = 0x8, BUFFER_STRIDES = 0x18, BUFFER_FORMAT = 0x4 };

int PyObject_GetBuffer(object *, buffer_view *, int);
void PyBuffer_Release(buffer_view *);
object *PyObject_Type(object *), *PyObject_CallObject(object *, object *);
object *PyTuple_New(intptr_t), *PyTuple_GetItem(object *, intptr_t), *PyErr_NoMemory(void);
object *PyCFunction_NewEx(method *, object *, object *);
intptr_t PyTuple_Size(object *);
int PyTuple_SetItem(object *, intptr_t, object *);
char *PyBytes_AsString(object *);
void *PyLong_AsVoidPtr(object *);
void Py_IncRef(object *), Py_DecRef(object *), PyErr_Clear(void);
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *);

#define KEPT_WORKSPACE_BYTES (512 << 20)

/* The items of the tuple that the built-in is bound to. */
enum { WORDS, ARRAY_TYPE, MISMATCH, ALLOCATORS };
typedef struct {
    word inputs, outputs, steps, workspace_bytes, is_long, is_single, rest[];
} plan;
/* The rest is each operand's slot and offset, then the function's settings. */
typedef struct { word function, length, operands, rest[]; } step;
enum { ZERO_SLOT, WORKSPACE_SLOT, FIRST_INPUT_SLOT };
typedef void (*loop_fn)(char *const *operands, const word *row_bytes, const word *steps, word rows,
                        word columns);

/* Threads share out an elementwise loop in pieces of a row, this many elements long. */
#define PIECE 256

typedef struct { word cost, loop, rows_together, operands, rank, columns, rest[]; } map_settings;
typedef struct { char *const *operands; const map_settings *settings; word unit; } map_job;

static void map_range(const void *given, word first, word end) {
    const map_job *job = given;
    const map_settings *s = job->settings;
    char *const *operands = job->operands;
    const word count = s->operands, *shape = s->rest, *row_bytes = shape + s->rank;
    const word *steps = row_bytes + count, *itemsizes = steps + count, *outer = itemsizes + count;
    const word pieces = CEIL_DIV(s->columns, PIECE), height = shape[s->rank - 1];
    char *at[count];
    first *= job->unit, end *= job->unit;
    /* Each turn takes as many whole rows as are evenly spaced, or else part of one row. */
    while (first < end) {
        word row = first / pieces, column = first % pieces * PIECE;
        word rows = column ? 0 : MIN((end - first) / pieces, height - row % height);
        word columns = rows ? s->columns : MIN(s->columns - column, (end - first) * PIECE);
        for (word i = 0; i < count; i++) at[i] = operands[i] + column * steps[i] * itemsizes[i];
        for (word axis = s->rank - 1; row; row /= shape[axis--]) {
            const word place = row % shape[axis];
            for (word i = 0; place && i < count; i++) at[i] += place * outer[i * s->rank + axis];
        }
        ((loop_fn)s->loop)(at, row_bytes, steps, rows ? rows : 1, columns);
        first += rows ? rows * pieces : CEIL_DIV(columns, PIECE);
    }
}

void ik_map(char *const *operands, const word *settings, const team *team) {
    const map_settings *s = (const map_settings *)settings;
    word pieces = CEIL_DIV(s->columns, PIECE);
    map_job job = {operands, s, s->rows_together ? s->rows_together * pieces : 1};
    if (pieces) team->split(map_range, &job, product(s->rank, s->rest) * pieces / job.unit, s->cost);
}

static void take_steps(const word *words, word count, char *const *slots) {
    float_modes modes = use_ieee_modes();
    while (count--) {
        const step *s = (const step *)words;
        char *operands[s->operands];
        for (word i = 0; i < s->operands; i++)
            operands[i] = slots[s->rest[2 * i]] + s->rest[2 * i + 1];
        ((step_fn)s->function)(operands, s->rest + 2 * s->operands, &the_team);
        words += s->length;
    }
    restore_modes(&modes);
}

/* An input is its format letter and its rank, then each axis's size and stride. numpy gives a
 * swapped or unaligned array a longer format, so neither matches. */
static int matches(const buffer_view *view, const word *input) {
    if (view->format[0] != input[0] || view->format[1] || view->rank != input[1]) return 0;
    for (int axis = 0; axis < view->rank; axis++) {
        word size = input[2 + 2 * axis], stride = input[3 + 2 * axis];
        if (view->shape[axis] != size) return 0;
        if (size > 1 && view->bytes && view->strides[axis] != stride) return 0;
    }
    return 1;
}

static int find_data(object *array, const word *input, char **data) {
    buffer_view view;
    if (PyObject_GetBuffer(array, &view, BUFFER_STRIDES | (input ? BUFFER_FORMAT : 0))) return 0;
    int found = !input || matches(&view, input);
    /* The caller's reference keeps the array, and so its data, alive. */
    *data = view.data;
    PyBuffer_Release(&view);
    return found;
}

/* Returns the first step, or NULL if the arguments are not those that the plan was made for. */
static const word *match_inputs(const plan *p, object *array_type, object *arguments,
                                char **slots) {
    const word *input = p->rest;
    if (PyTuple_Size(arguments) != p->inputs) return NULL;
    for (word i = 0; i < p->inputs; i++, input += 2 + 2 * input[1]) {
        object *array = PyTuple_GetItem(arguments, i), *type = PyObject_Type(array);
        Py_DecRef(type);
        if (type != array_type || !find_data(array, input, &slots[i])) return NULL;
    }
    return input;
}

static object *allocate_outputs(const plan *p, object *self, char **slots) {
    object *results = PyTuple_New(p->outputs);
    for (word i = 0; results && i < p->outputs; i++) {
        object *pair = PyTuple_GetItem(PyTuple_GetItem(self, ALLOCATORS), i);
        object *array = PyObject_CallObject(PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1));
        if (!array || PyTuple_SetItem(results, i, array) || !find_data(array, NULL, &slots[i])) {
            Py_DecRef(results);
            return NULL;
        }
    }
    return results;
}

/* Returns 0 if memory ran out. */
static int run(const plan *p, const word *steps, char **slots) {
    reserve *r = own_reserve();
    if (!r) return 0;
    if (r->workspace.capacity < p->workspace_bytes && !resize(&r->workspace, p->workspace_bytes))
        return 0;
    slots[ZERO_SLOT] = NULL, slots[WORKSPACE_SLOT] = r->workspace.at, r->has_run_out = 0;
    void *thread = p->is_long ? PyEval_SaveThread() : NULL;
    take_steps(steps, p->steps, slots);
    if (r->workspace.capacity + r->spare.capacity > KEPT_WORKSPACE_BYTES)
        resize(&r->workspace, 0), resize(&r->spare, 0);
    if (thread) PyEval_RestoreThread(thread);
    return !r->has_run_out;
}

static object *call(object *self, object *arguments) {
    const plan *p = (const plan *)PyBytes_AsString(PyTuple_GetItem(self, WORDS));
    char *slots[FIRST_INPUT_SLOT + p->inputs + p->outputs], **inputs = slots + FIRST_INPUT_SLOT;
    const word *steps = match_inputs(p, PyTuple_GetItem(self, ARRAY_TYPE), arguments, inputs);
    if (!steps) {
        PyErr_Clear();
        Py_IncRef(PyTuple_GetItem(self, MISMATCH));
        return PyTuple_GetItem(self, MISMATCH);
    }
    object *results = allocate_outputs(p, self, inputs + p->inputs);
    if (!results) return NULL;
    if (!run(p, steps, slots)) {
        Py_DecRef(results);
        return PyErr_NoMemory();
    }
    if (!p->is_single) return results;
    object *only = PyTuple_GetItem(results, 0);
    Py_IncRef(only);
    Py_DecRef(results);
    return only;
}

/* Run on memory that the caller vouches for: the address of each input, then of each output. */
static object *launch(object *self, object *addresses) {
    const plan *p = (const plan *)PyBytes_AsString(PyTuple_GetItem(self, WORDS));
    char *slots[FIRST_INPUT_SLOT + p->inputs + p->outputs];
    for (word i = 0; i < p->inputs + p->outputs; i++) {
        object *address = PyTuple_GetItem(addresses, i);
        if (!address) return NULL;
        slots[FIRST_INPUT_SLOT + i] = PyLong_AsVoidPtr(address);
    }
    const word *steps = p->rest;
    for (word i = 0; i < p->inputs; i++) steps += 2 + 2 * steps[1];
    return run(p, steps, slots) ? PyTuple_New(0) : PyErr_NoMemory();
}

object *ik_bind_launch(object *self) {
    static method definition = {"launch", launch, METH_O, NULL};
    return PyCFunction_NewEx(&definition, self, NULL);
}

object *ik_bind(object *self) {
    static method definition = {"plan", call, METH_O, NULL};
    return PyCFunction_NewEx(&definition, self, NULL);
}

/* 2 for AVX-512, 1 for AVX2 with FMA, and otherwise 0. The system's support is checked too. */
int ik_x86_level(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    int has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return has_avx512 ? 2 : 1;
#else
    return 0;
#endif
}
