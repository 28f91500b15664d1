/* Repeat a launch on PyTorch's tensors, for a call whose signature torch/replays.py has seen.
 *
 * A signature holds every argument's type and value, but for tensors' elements and for the numbers
 * that the launch takes as inputs. A call with anything that is not listed here has none. Tensors
 * are read through their Python methods, so nothing depends on how PyTorch was built.
 */
extern object PyLong_Type, PyFloat_Type, PyTuple_Type, PyList_Type, PyDict_Type, PyUnicode_Type;
extern object *PyExc_RuntimeError;
object *PyObject_GetAttr(object *, object *), *PyObject_CallFunctionObjArgs(object *, ...);
object *PyList_GetItem(object *, intptr_t), *PyDict_GetItem(object *, object *);
object *PyBytes_FromStringAndSize(const char *, intptr_t);
object *PyLong_FromLongLong(long long), *PyErr_Occurred(void);
intptr_t PyList_Size(object *);
int PyDict_Next(object *, intptr_t *, object **, object **), PySet_Contains(object *, object *);
int PyObject_IsTrue(object *), PyErr_ExceptionMatches(object *);
int PyObject_RichCompareBool(object *, object *, int);
long long PyLong_AsLongLong(object *), PyLong_AsLongLongAndOverflow(object *, int *);
double PyFloat_AsDouble(object *);
const char *PyUnicode_AsUTF8AndSize(object *, intptr_t *);
enum { METH_VARARGS = 0x1, AT_MOST = 1, EQUAL = 2 };

/* The items of the tuple that the built-ins are bound to. */
enum {
    ENTRIES, VARYING, UNKNOWN, TENSOR, PARAMETER, CONSTANT_TYPES, DEVICE, CPU, EMPTY, DEFAULT_DTYPE,
    DTYPE, SHAPE, IS_CPU, ITEMSIZE, STRIDE, IS_CONJ, IS_NEG, DATA_PTR, TOOLS
};
/* The items of an entry. An output is the position of an input, or arguments for EMPTY. */
enum { LAUNCH, OUTPUTS, FINISH, LOWEST, HIGHEST };

#define INLINE_WORDS 96
typedef struct { word *at, count, capacity, first[INLINE_WORDS]; } words;
typedef struct { object *given; word address, span; } tensor;
typedef struct { object *given; word bits; } number;
typedef struct { object *tools[TOOLS]; words key, tensors, numbers; } description;
#define COUNT(list, type) ((word)((list).count * sizeof(word) / sizeof(type)))

static int put(words *w, word x) {
    if (w->count == w->capacity) {
        word *more = malloc(4 * w->capacity * sizeof(word));
        if (!more) return 0;
        memcpy(more, w->at, w->count * sizeof(word));
        if (w->at != w->first) free(w->at);
        w->at = more, w->capacity *= 4;
    }
    w->at[w->count++] = x;
    return 1;
}

static object *type_of(object *x) {
    object *type = PyObject_Type(x);
    Py_DecRef(type);
    return type;
}

/* These two take over a reference, which is NULL after an error. */
static int has_truth(object *x, int truth) {
    int found = x && PyObject_IsTrue(x) == truth;
    Py_DecRef(x);
    return found;
}

static word integer(object *x) {
    word found = x ? PyLong_AsLongLong(x) : 0;
    Py_DecRef(x);
    return found;
}

static object *ask(const description *d, int method, object *x) {
    return PyObject_CallFunctionObjArgs(d->tools[method], x, NULL);
}

/* A tensor with no memory, such as an empty one or one that is only marked as zero, has none. */
static int put_tensor(description *d, object *x) {
    if (!has_truth(PyObject_GetAttr(x, d->tools[IS_CPU]), 1) || !has_truth(ask(d, IS_CONJ, x), 0) ||
        !has_truth(ask(d, IS_NEG, x), 0))
        return 0;
    word address = integer(ask(d, DATA_PTR, x)), span = 1;
    object *dtype = address ? PyObject_GetAttr(x, d->tools[DTYPE]) : NULL;
    object *shape = dtype ? PyObject_GetAttr(x, d->tools[SHAPE]) : NULL;
    object *strides = shape ? ask(d, STRIDE, x) : NULL;
    word rank = strides ? PyTuple_Size(shape) : 0;
    int is_known = strides && put(&d->key, (word)dtype) && put(&d->key, rank);
    for (word axis = 0; is_known && axis < rank; axis++) {
        word size = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        word stride = PyLong_AsLongLong(PyTuple_GetItem(strides, axis));
        span += MAX(size - 1, 0) * stride;
        is_known = put(&d->key, size) && put(&d->key, stride);
    }
    Py_DecRef(dtype), Py_DecRef(shape), Py_DecRef(strides);
    return is_known && !PyErr_Occurred() && put(&d->tensors, (word)x) &&
           put(&d->tensors, address) && put(&d->tensors, span);
}

static int put_number(description *d, object *x, int is_float, int may_vary) {
    union { double real; word bits; } value;
    int overflows = 0;
    if (is_float) value.real = PyFloat_AsDouble(x);
    else value.bits = PyLong_AsLongLongAndOverflow(x, &overflows);
    /* The integer 1, which is most operators' `alpha`, is compiled in. */
    int varies = may_vary && (is_float || value.bits != 1);
    if (overflows || !put(&d->key, 2 * varies + is_float)) return 0;
    if (!varies) return put(&d->key, value.bits);
    return put(&d->numbers, (word)x) && put(&d->numbers, value.bits);
}

static int put_text(description *d, object *x) {
    intptr_t length;
    const char *text = PyUnicode_AsUTF8AndSize(x, &length);
    if (!text || !put(&d->key, length)) return 0;
    for (word i = 0; i < length; i += sizeof(word)) {
        word letters = 0;
        memcpy(&letters, text + i, MIN((word)sizeof(word), length - i));
        if (!put(&d->key, letters)) return 0;
    }
    return 1;
}

static int put_value(description *d, object *x, int may_vary);

/* A number may vary if VARYING has its position or its name. Takes over the reference to that. */
static int put_argument(description *d, object *x, object *place) {
    int may_vary = place ? PySet_Contains(d->tools[VARYING], place) : -1;
    Py_DecRef(place);
    return may_vary >= 0 && put_value(d, x, may_vary);
}

static int put_items(description *d, object *x, int are_arguments) {
    int is_list = type_of(x) == &PyList_Type;
    word count = is_list ? PyList_Size(x) : PyTuple_Size(x);
    int is_known = count >= 0 && put(&d->key, count);
    for (word i = 0; is_known && i < count; i++) {
        object *item = is_list ? PyList_GetItem(x, i) : PyTuple_GetItem(x, i);
        is_known = item && (are_arguments ? put_argument(d, item, PyLong_FromLongLong(i))
                                          : put_value(d, item, 0));
    }
    return is_known;
}

/* Each value starts with a word that tells its kind, so two calls never have one signature. */
static int put_value(description *d, object *x, int may_vary) {
    object *type = type_of(x), **tools = d->tools;
    if (type == tools[TENSOR] || type == tools[PARAMETER])
        return put(&d->key, (word)tools[TENSOR]) && put_tensor(d, x);
    if (type == &PyLong_Type || type == &PyFloat_Type)
        return put_number(d, x, type == &PyFloat_Type, may_vary);
    if (!put(&d->key, (word)type)) return 0;
    if (type == &PyList_Type || type == &PyTuple_Type) return put_items(d, x, 0);
    if (type == &PyUnicode_Type) return put_text(d, x);
    if (type == tools[DEVICE]) return PyObject_RichCompareBool(x, tools[CPU], EQUAL) == 1;
    return PySet_Contains(tools[CONSTANT_TYPES], type) == 1 && put(&d->key, (word)x);
}

/* A call is its arguments, its keyword arguments, and then whatever else decides its launch. */
static object *signature(description *d, object *self, object *call) {
    for (int i = 0; i < TOOLS; i++) d->tools[i] = PyTuple_GetItem(self, i);
    words *lists[] = {&d->key, &d->tensors, &d->numbers};
    for (int i = 0; i < 3; i++)
        lists[i]->at = lists[i]->first, lists[i]->count = 0, lists[i]->capacity = INLINE_WORDS;
    object *named = PyTuple_GetItem(call, 1), *name, *x;
    int is_known = named && type_of(named) == &PyDict_Type &&
                   put_items(d, PyTuple_GetItem(call, 0), 1);
    for (intptr_t next = 0; is_known && PyDict_Next(named, &next, &name, &x);)
        is_known = put_value(d, name, 0) && (Py_IncRef(name), put_argument(d, x, name));
    object *dtype = is_known ? ask(d, DEFAULT_DTYPE, NULL) : NULL;
    Py_DecRef(dtype);
    is_known = dtype && put(&d->key, (word)dtype);
    for (word i = 2; is_known && i < PyTuple_Size(call); i++)
        is_known = put_value(d, PyTuple_GetItem(call, i), 0);
    return is_known ? PyBytes_FromStringAndSize((char *)d->key.at, d->key.count * 8) : NULL;
}

/* With no result, the call is unknown. PyTorch raises a RuntimeError for what a tensor lacks. */
static object *conclude(description *d, object *result, int has_begun) {
    words *lists[] = {&d->key, &d->tensors, &d->numbers};
    for (int i = 0; i < 3; i++)
        if (lists[i]->at != lists[i]->first) free(lists[i]->at);
    if (result || has_begun) return result;
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RuntimeError)) return NULL;
    PyErr_Clear();
    Py_IncRef(d->tools[UNKNOWN]);
    return d->tools[UNKNOWN];
}

static int is_apart(const description *d, word position) {
    const tensor *all = (const tensor *)d->tensors.at, *own = all + position;
    word end = own->address + own->span * integer(PyObject_GetAttr(own->given, d->tools[ITEMSIZE]));
    for (const tensor *x = all; x < all + COUNT(d->tensors, tensor) && !PyErr_Occurred(); x++) {
        /* No element has more than 16 bytes. */
        if (x == own || x->address >= end || x->address + x->span * 16 <= own->address) continue;
        word itemsize = integer(PyObject_GetAttr(x->given, d->tools[ITEMSIZE]));
        if (x->address + x->span * itemsize > own->address) return 0;
    }
    return !PyErr_Occurred();
}

/* What no signature holds: the numbers' range, and that nothing else lies in what is written. */
static int is_allowed(const description *d, object *entry) {
    const number *numbers = (const number *)d->numbers.at;
    object *lowest = PyTuple_GetItem(entry, LOWEST), *highest = PyTuple_GetItem(entry, HIGHEST);
    for (word i = 0; i < COUNT(d->numbers, number); i++)
        if (PyObject_RichCompareBool(lowest, numbers[i].given, AT_MOST) != 1 ||
            PyObject_RichCompareBool(numbers[i].given, highest, AT_MOST) != 1)
            return 0;
    object *outputs = PyTuple_GetItem(entry, OUTPUTS);
    for (word i = 0; i < PyTuple_Size(outputs); i++) {
        object *output = PyTuple_GetItem(outputs, i);
        if (type_of(output) == &PyLong_Type && !is_apart(d, PyLong_AsLongLong(output))) return 0;
    }
    return 1;
}

static int set_item(object *tuple, word position, object *x) {
    return x && !PyTuple_SetItem(tuple, position, x);
}

static object *launch_again(const description *d, object *entry) {
    const tensor *tensors = (const tensor *)d->tensors.at;
    const number *numbers = (const number *)d->numbers.at;
    object *outputs = PyTuple_GetItem(entry, OUTPUTS);
    word count = PyTuple_Size(outputs), next = 0;
    word inputs = COUNT(d->tensors, tensor) + COUNT(d->numbers, number);
    object *results = PyTuple_New(count), *addresses = PyTuple_New(inputs + count);
    int is_well = results && addresses;
    for (word i = 0; is_well && i < COUNT(d->tensors, tensor); i++)
        is_well = set_item(addresses, next++, PyLong_FromLongLong(tensors[i].address));
    for (word i = 0; is_well && i < COUNT(d->numbers, number); i++)
        is_well = set_item(addresses, next++, PyLong_FromLongLong((word)&numbers[i].bits));
    for (word i = 0; is_well && i < count; i++) {
        object *x = PyTuple_GetItem(outputs, i);
        if (type_of(x) == &PyLong_Type) Py_IncRef(x = tensors[PyLong_AsLongLong(x)].given);
        else x = PyObject_CallObject(d->tools[EMPTY], x);
        is_well = set_item(results, i, x) && set_item(addresses, next++, ask(d, DATA_PTR, x));
    }
    object *launch = PyTuple_GetItem(entry, LAUNCH), *finish = PyTuple_GetItem(entry, FINISH);
    object *done = is_well ? PyObject_CallFunctionObjArgs(launch, addresses, NULL) : NULL;
    object *result = done ? PyObject_CallFunctionObjArgs(finish, results, NULL) : NULL;
    Py_DecRef(done), Py_DecRef(addresses), Py_DecRef(results);
    return result;
}

static object *replay(object *self, object *call) {
    description d;
    object *key = signature(&d, self, call);
    object *entry = key ? PyDict_GetItem(d.tools[ENTRIES], key) : NULL;
    /* Another thread may forget the entry meanwhile. */
    Py_IncRef(entry), Py_DecRef(key);
    int has_begun = entry && is_allowed(&d, entry);
    object *result = has_begun ? launch_again(&d, entry) : NULL;
    Py_DecRef(entry);
    return conclude(&d, result, has_begun);
}

/* The call's signature, and then the inputs that a launch would get. */
static object *describe(object *self, object *call) {
    description d;
    object *key = signature(&d, self, call);
    word tensors = COUNT(d.tensors, tensor), inputs = tensors + COUNT(d.numbers, number);
    object *result = key ? PyTuple_New(1 + inputs) : NULL;
    for (word i = 0; result && i <= inputs; i++) {
        object *x = !i             ? key
                    : i <= tensors ? ((tensor *)d.tensors.at)[i - 1].given
                                   : ((number *)d.numbers.at)[i - 1 - tensors].given;
        Py_IncRef(x), PyTuple_SetItem(result, i, x);
    }
    Py_DecRef(key);
    return conclude(&d, result, 0);
}

object *ik_bind_replay(object *self) {
    static method definition = {"replay", replay, METH_VARARGS, NULL};
    return PyCFunction_NewEx(&definition, self, NULL);
}

object *ik_bind_describe(object *self) {
    static method definition = {"describe", describe, METH_VARARGS, NULL};
    return PyCFunction_NewEx(&definition, self, NULL);
}
