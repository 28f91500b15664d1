#define PY_SSIZE_T_CLEAN
#include <Python.h>

static PyObject *rolling(PyObject *self, PyObject *args) {
    const char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &data, &size))
        return NULL;
    unsigned low = 1, high = 0;
    for (Py_ssize_t i = 0; i < size; i++) {
        int byte = data[i];
        if (byte == '\r')
            continue;
        low = (low + data[i]) % 65521;
        high = (high + low) % 65521;
    }
    return PyLong_FromUnsignedLong(high << 16 | low);
}

static PyMethodDef methods[] = {{"rolling", rolling, METH_VARARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fastsum", NULL, -1, methods};

PyMODINIT_FUNC PyInit_fastsum(void) { return PyModule_Create(&module); }
