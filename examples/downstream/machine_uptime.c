/* The availability of a machine that fails and is repaired at constant rates. */
#include <cmarkov.h>

static const cmarkov_api *cmarkov;

static PyObject *availability(PyObject *module, PyObject *args) {
    double failure, repair, time;
    if (!PyArg_ParseTuple(args, "ddd", &failure, &repair, &time)) return NULL;
    const double generator[] = {-failure, failure, repair, -repair}, start[] = {1, 0};
    double distribution[2], occupancy[2];

    size_t size = cmarkov->uniformize_workspace_size(2, 4);
    void *workspace = PyMem_Malloc(size);
    if (!workspace) return PyErr_NoMemory();
    int status = cmarkov->uniformize(2, NULL, NULL, generator, start, 1, &time, workspace, size,
                                     distribution, occupancy);
    PyMem_Free(workspace);
    if (status != CMARKOV_OK)
        return PyErr_Format(PyExc_ValueError, "a rate or the time is negative or too large");
    return Py_BuildValue("dd", distribution[0], occupancy[0]);
}

static PyMethodDef methods[] = {
    {"availability", availability, METH_VARARGS,
     "availability(failure, repair, time): the chance of being up then, and the uptime so far."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "machine_uptime", NULL, -1, methods};

PyMODINIT_FUNC PyInit_machine_uptime(void) {
    cmarkov = cmarkov_import();
    PyObject *module = cmarkov ? PyModule_Create(&definition) : NULL;
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
