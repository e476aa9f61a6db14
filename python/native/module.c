/* lakedex._native: lakedex.h as Python functions, which _native.pyi describes. Handles are
 * capsules, so one cannot be freed under a call that uses it. Plans and segments cross as JSON. */
#include "bridge.h"

/* Ends a call whose output is a result. */
static PyObject *end_with_result(bridge_call *call, ldx_status status, ldx_result *result) {
    if (call_end(call, status))
        return wrap_result(result);
    ldx_result_free(result);
    return NULL;
}

static PyObject *end_with_plan(bridge_call *call, ldx_status status, ldx_plan *plan) {
    PyObject *json = call_end(call, status) ? PyUnicode_FromString(ldx_plan_json(plan)) : NULL;
    ldx_plan_free(plan);
    return json;
}

static PyObject *end_with_segment(bridge_call *call, ldx_status status, ldx_segment *segment) {
    PyObject *json =
        call_end(call, status) ? PyUnicode_FromString(ldx_segment_json(segment)) : NULL;
    ldx_segment_free(segment);
    return json;
}

/* ---- Sessions and tables ---- */

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyUnicode_FromString(ldx_version());
}

static PyObject *session_open(PyObject *Py_UNUSED(module), PyObject *keywords) {
    bridge_call call;
    ldx_session *session;
    if (!call_begin(&call, keywords, NULL))
        return NULL;
    ldx_status status = ldx_session_open(call.options, &session, &call.error);
    return call_end(&call, status) ? wrap_session(session) : NULL;
}

static PyObject *session_cancel(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ldx_session *session;
    if (!as_session(capsule, &session))
        return NULL;
    ldx_session_cancel(session);
    Py_RETURN_NONE;
}

typedef ldx_status session_fn(ldx_session *, const ldx_options *, ldx_result **, ldx_error *);

static PyObject *call_on_session(session_fn *function, PyObject *capsule) {
    bridge_call call;
    ldx_session *session;
    ldx_result *result;
    if (!as_session(capsule, &session) || !call_begin(&call, Py_None, Py_None))
        return NULL;
    ldx_status status = function(session, call.options, &result, &call.error);
    return end_with_result(&call, status, result);
}

static PyObject *session_stats(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return call_on_session(ldx_session_stats, capsule);
}

static PyObject *table_open(PyObject *Py_UNUSED(module), PyObject *arguments) {
    bridge_call call;
    ldx_session *session;
    ldx_table *table;
    const char *uri;
    PyObject *keywords;
    if (!PyArg_ParseTuple(arguments, "O&yO", as_session, &session, &uri, &keywords) ||
        !call_begin(&call, keywords, Py_None))
        return NULL;
    if (call_end(&call, ldx_table_open(session, uri, call.options, &table, &call.error)))
        return wrap_table(table);
    ldx_table_close(table);
    return NULL;
}

static PyObject *table_refresh(PyObject *Py_UNUSED(module), PyObject *capsule) {
    bridge_call call;
    ldx_table *table;
    if (!as_table(capsule, &table) || !call_begin(&call, Py_None, Py_None) ||
        !call_end(&call, ldx_table_refresh(table, call.options, &call.error)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *table_version(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ldx_table *table;
    return as_table(capsule, &table) ? PyLong_FromLongLong(ldx_table_version(table)) : NULL;
}

/* ---- Calls on a table, by the shape of their arguments ---- */

typedef ldx_status table_fn(ldx_table *, const ldx_options *, ldx_result **, ldx_error *);
typedef ldx_status column_fn(ldx_table *, const char *, const ldx_options *, ldx_result **,
                             ldx_error *);
typedef ldx_status vectors_fn(ldx_table *, const char *, const float *, size_t, size_t,
                              const ldx_options *, ldx_result **, ldx_error *);

static PyObject *call_on_table(table_fn *function, PyObject *arguments) {
    bridge_call call;
    ldx_table *table;
    ldx_result *result;
    PyObject *keywords, *progress;
    if (!PyArg_ParseTuple(arguments, "O&OO", as_table, &table, &keywords, &progress) ||
        !call_begin(&call, keywords, progress))
        return NULL;
    ldx_status status = function(table, call.options, &result, &call.error);
    return end_with_result(&call, status, result);
}

static PyObject *call_on_column(column_fn *function, PyObject *arguments) {
    bridge_call call;
    ldx_table *table;
    ldx_result *result;
    const char *column;
    PyObject *keywords, *progress;
    if (!PyArg_ParseTuple(arguments, "O&sOO", as_table, &table, &column, &keywords, &progress) ||
        !call_begin(&call, keywords, progress))
        return NULL;
    ldx_status status = function(table, column, call.options, &result, &call.error);
    return end_with_result(&call, status, result);
}

/* A copy, as floats, of a buffer of floats or doubles: the caller's may be unaligned, or change
 * while the GIL is released. */
static float *copy_floats(PyObject *values, size_t count) {
    Py_buffer view;
    if (PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS) != 0)
        return NULL;
    float *floats = PyMem_Calloc(count, sizeof(float));
    if (!floats) {
        PyErr_NoMemory();
    } else if ((size_t)view.len == count * sizeof(double)) {
        for (size_t i = 0; i < count; i++) {
            double value;
            memcpy(&value, (const char *)view.buf + i * sizeof value, sizeof value);
            floats[i] = (float)value;
        }
    } else if ((size_t)view.len == count * sizeof(float)) {
        memcpy(floats, view.buf, view.len);
    } else {
        PyErr_SetString(PyExc_ValueError, "the buffer does not have the stated shape");
        PyMem_Free(floats);
        floats = NULL;
    }
    PyBuffer_Release(&view);
    return floats;
}

static PyObject *call_on_vectors(vectors_fn *function, PyObject *arguments) {
    bridge_call call;
    ldx_table *table;
    const char *column;
    Py_ssize_t count, dimension;
    PyObject *values, *keywords, *progress, *output = NULL;
    float *queries = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s(Onn)OO", as_table, &table, &column, &values, &count,
                          &dimension, &keywords, &progress))
        return NULL;
    if (values != Py_None)
        queries = copy_floats(values, (size_t)count * dimension);
    if (!PyErr_Occurred() && call_begin(&call, keywords, progress)) {
        ldx_result *result;
        ldx_status status =
            function(table, column, queries, count, dimension, call.options, &result, &call.error);
        output = end_with_result(&call, status, result);
    }
    PyMem_Free(queries);
    return output;
}

#define FORWARD(name, shape)                                                                       \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *arguments) {                      \
        return shape(ldx_##name, arguments);                                                       \
    }

FORWARD(info, call_on_table)
FORWARD(query, call_on_table)
FORWARD(optimize, call_on_table)
FORWARD(verify, call_on_table)
FORWARD(gc, call_on_table)
FORWARD(build_index, call_on_column)
FORWARD(drop_index, call_on_column)
FORWARD(warm, call_on_column)
FORWARD(search, call_on_vectors)
FORWARD(eval, call_on_vectors)

static PyObject *join(PyObject *Py_UNUSED(module), PyObject *arguments) {
    bridge_call call;
    ldx_table *table, *other = NULL;
    ldx_result *result;
    const char *column, *other_column;
    PyObject *other_handle, *keywords, *progress;
    if (!PyArg_ParseTuple(arguments, "O&sOzOO", as_table, &table, &column, &other_handle,
                          &other_column, &keywords, &progress) ||
        (other_column && !as_table(other_handle, (void *)&other)) ||
        !call_begin(&call, keywords, progress))
        return NULL;
    ldx_status status =
        ldx_join(table, column, other, other_column, call.options, &result, &call.error);
    return end_with_result(&call, status, result);
}

/* ---- Results ---- */

static PyObject *result_report(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ldx_result *result;
    if (!as_result(capsule, &result))
        return NULL;
    const char *report = ldx_result_report(result);
    return report ? PyUnicode_FromString(report) : PyErr_NoMemory();
}

static PyObject *result_hits(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ldx_result *result;
    if (!as_result(capsule, &result))
        return NULL;
    size_t queries = ldx_result_query_count(result), k = ldx_result_k(result);
    return Py_BuildValue(
        "(nn)y#y#y#y#", queries, k, ldx_result_row_ids(result), queries * k * sizeof(uint64_t),
        ldx_result_distances(result), queries * k * sizeof(float), ldx_result_scores(result),
        queries * k * sizeof(float), ldx_result_counts(result), queries * sizeof(uint32_t));
}

/* None if there are no places. */
static PyObject *result_row_ids(PyObject *Py_UNUSED(module), PyObject *capsule) {
    static PyObject *cast, *code;
    ldx_result *result;
    if (!as_result(capsule, &result) || !(cast || (cast = PyUnicode_InternFromString("cast"))) ||
        !(code || (code = PyUnicode_InternFromString("Q"))))
        return NULL;
    Py_ssize_t queries = (Py_ssize_t)ldx_result_query_count(result);
    Py_ssize_t k = (Py_ssize_t)ldx_result_k(result);
    if (queries * k == 0)
        Py_RETURN_NONE;
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)ldx_result_row_ids(result),
                                                queries * k * (Py_ssize_t)sizeof(uint64_t));
    PyObject *flat = bytes ? PyMemoryView_FromObject(bytes) : NULL;
    PyObject *shape = flat ? Py_BuildValue("(nn)", queries, k) : NULL;
    PyObject *matrix = shape ? PyObject_CallMethodObjArgs(flat, cast, code, shape, NULL) : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(flat);
    Py_XDECREF(shape);
    return matrix;
}

/* The content of a bytes object is aligned for any of these types. */
static PyObject *merge_hits(PyObject *Py_UNUSED(module), PyObject *arguments) {
    bridge_call call;
    PyObject *queries, *row_ids, *distances, *ranks, *groups, *keywords;
    if (!PyArg_ParseTuple(arguments, "SSSSSO", &queries, &row_ids, &distances, &ranks, &groups,
                          &keywords))
        return NULL;
    Py_ssize_t size = PyBytes_Size(queries);
    if (PyBytes_Size(row_ids) != 2 * size || PyBytes_Size(distances) != size ||
        PyBytes_Size(ranks) != 2 * size ||
        (PyBytes_Size(groups) != 2 * size && PyBytes_Size(groups) != 0))
        return PyErr_Format(PyExc_ValueError, "the columns of the hits differ in length");
    const void *columns[] = {PyBytes_AsString(queries), PyBytes_AsString(row_ids),
                             PyBytes_AsString(distances), PyBytes_AsString(ranks),
                             PyBytes_Size(groups) > 0 ? PyBytes_AsString(groups) : NULL};
    size_t count = (size_t)size / sizeof(int32_t), kept = 0;
    uint64_t *sources = PyMem_Calloc(count, sizeof *sources);
    if (!sources)
        return PyErr_NoMemory();
    PyObject *output = NULL;
    if (call_begin(&call, keywords, Py_None)) {
        ldx_result *result;
        ldx_status status =
            ldx_merge_hits(columns[0], columns[1], columns[2], columns[3], columns[4], count,
                           call.options, sources, &result, &call.error);
        for (size_t query = 0; query < ldx_result_query_count(result); query++)
            kept += ldx_result_counts(result)[query];
        output = end_with_result(&call, status, result);
    }
    if (output)
        output = Py_BuildValue("Ny#", output, sources, (Py_ssize_t)(kept * sizeof *sources));
    PyMem_Free(sources);
    return output;
}

static const char STREAM[] = "arrow_array_stream";

static void destroy_stream(PyObject *capsule) {
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, STREAM);
    if (stream->release)
        stream->release(stream);
    PyMem_Free(stream);
}

static PyObject *result_stream(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ldx_result *result;
    if (!as_result(capsule, &result))
        return NULL;
    struct ArrowArrayStream *stream = PyMem_Calloc(1, sizeof *stream);
    PyObject *output = stream ? PyCapsule_New(stream, STREAM, destroy_stream) : NULL;
    if (!output) {
        PyMem_Free(stream);
        return PyErr_NoMemory();
    }
    /* The GIL stays held: a result belongs to one thread at a time. */
    ldx_error error;
    if (ldx_result_stream(result, stream, &error) == LDX_OK)
        return output;
    Py_DECREF(output);
    return raise_error(&error);
}

/* ---- Plans and segments ---- */

static PyObject *plan_index(PyObject *Py_UNUSED(module), PyObject *arguments) {
    bridge_call call;
    ldx_table *table;
    ldx_plan *plan;
    const char *column;
    PyObject *keywords, *progress;
    if (!PyArg_ParseTuple(arguments, "O&sOO", as_table, &table, &column, &keywords, &progress) ||
        !call_begin(&call, keywords, progress))
        return NULL;
    ldx_status status = ldx_plan_index(table, column, call.options, &plan, &call.error);
    return end_with_plan(&call, status, plan);
}

static ldx_plan *parse_plan(PyObject *text) {
    Py_ssize_t size;
    ldx_error error;
    ldx_plan *plan = NULL;
    const char *json = PyUnicode_AsUTF8AndSize(text, &size);
    if (json && ldx_plan_parse(json, size, &plan, &error) != LDX_OK)
        raise_error(&error);
    return plan;
}

static PyObject *plan_tasks(PyObject *Py_UNUSED(module), PyObject *text) {
    ldx_plan *plan = parse_plan(text);
    PyObject *tasks = plan ? PyList_New(ldx_plan_task_count(plan)) : NULL;
    for (Py_ssize_t i = 0; tasks && i < PyList_Size(tasks); i++) {
        ldx_error error;
        ldx_plan *single;
        PyObject *json = ldx_plan_task(plan, i, &single, &error) == LDX_OK
                             ? PyUnicode_FromString(ldx_plan_json(single))
                             : raise_error(&error);
        ldx_plan_free(single);
        if (!json || PyList_SetItem(tasks, i, json) != 0)
            Py_CLEAR(tasks);
    }
    ldx_plan_free(plan);
    return tasks;
}

static PyObject *segment_build(PyObject *Py_UNUSED(module), PyObject *arguments) {
    bridge_call call;
    ldx_session *session;
    PyObject *text, *progress, *output = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OO", as_session, &session, &text, &progress))
        return NULL;
    ldx_plan *plan = parse_plan(text);
    if (plan && call_begin(&call, Py_None, progress)) {
        ldx_segment *segment;
        ldx_status status =
            ldx_segment_build(session, plan, 0, call.options, &segment, &call.error);
        output = end_with_segment(&call, status, segment);
    }
    ldx_plan_free(plan);
    return output;
}

static ldx_segment *parse_segment(PyObject *text) {
    Py_ssize_t size;
    ldx_error error;
    ldx_segment *segment = NULL;
    const char *json = PyUnicode_AsUTF8AndSize(text, &size);
    if (json && ldx_segment_parse(json, size, &segment, &error) != LDX_OK)
        raise_error(&error);
    return segment;
}

static PyObject *segment_check(PyObject *Py_UNUSED(module), PyObject *text) {
    ldx_segment *segment = parse_segment(text);
    PyObject *json = segment ? PyUnicode_FromString(ldx_segment_json(segment)) : NULL;
    ldx_segment_free(segment);
    return json;
}

/* Makes the call and ends it. */
typedef PyObject *segments_fn(bridge_call *call, ldx_table *table,
                              const ldx_segment *const *segments, size_t count);

static PyObject *call_on_segments(segments_fn *function, PyObject *arguments) {
    bridge_call call;
    ldx_table *table;
    PyObject *texts, *keywords, *progress, *output = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O!OO", as_table, &table, &PyTuple_Type, &texts, &keywords,
                          &progress))
        return NULL;
    Py_ssize_t count = PyTuple_Size(texts);
    ldx_segment **segments = PyMem_Calloc(count, sizeof(ldx_segment *));
    if (!segments)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        segments[i] = parse_segment(PyTuple_GetItem(texts, i));
    if (!PyErr_Occurred() && call_begin(&call, keywords, progress))
        output = function(&call, table, (const ldx_segment *const *)segments, count);
    for (Py_ssize_t i = 0; i < count; i++)
        ldx_segment_free(segments[i]);
    PyMem_Free(segments);
    return output;
}

static PyObject *run_plan_segments(bridge_call *call, ldx_table *table,
                                   const ldx_segment *const *segments, size_t count) {
    ldx_plan *plan;
    ldx_status status =
        ldx_plan_segments(table, segments, count, call->options, &plan, &call->error);
    return end_with_plan(call, status, plan);
}

static PyObject *run_commit(bridge_call *call, ldx_table *table, const ldx_segment *const *segments,
                            size_t count) {
    ldx_result *result;
    ldx_status status = ldx_commit(table, segments, count, call->options, &result, &call->error);
    return end_with_result(call, status, result);
}

static PyObject *plan_segments(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return call_on_segments(run_plan_segments, arguments);
}

static PyObject *commit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return call_on_segments(run_commit, arguments);
}

/* ---- Plugins ---- */

static PyObject *plugin_list(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return call_on_session(ldx_plugin_list, capsule);
}

static PyObject *plugin_check(PyObject *Py_UNUSED(module), PyObject *arguments) {
    bridge_call call;
    ldx_result *result;
    const char *library;
    PyObject *keywords;
    if (!PyArg_ParseTuple(arguments, "yO", &library, &keywords) ||
        !call_begin(&call, keywords, Py_None))
        return NULL;
    ldx_status status = ldx_plugin_check(library, call.options, &result, &call.error);
    return end_with_result(&call, status, result);
}

/* ---- The module ---- */

/* The text signature is what lets stubtest compare a function with its stub. */
#define METHOD(name, flags, parameters)                                                            \
    { #name, name, flags, #name "($module, " parameters "/)\n--\n\n" }

static PyMethodDef methods[] = {
    METHOD(version, METH_NOARGS, ""),
    METHOD(session_open, METH_O, "keywords, "),
    METHOD(session_cancel, METH_O, "session, "),
    METHOD(session_stats, METH_O, "session, "),
    METHOD(table_open, METH_VARARGS, "session, uri, keywords, "),
    METHOD(table_refresh, METH_O, "table, "),
    METHOD(table_version, METH_O, "table, "),
    METHOD(info, METH_VARARGS, "table, keywords, progress, "),
    METHOD(query, METH_VARARGS, "table, keywords, progress, "),
    METHOD(optimize, METH_VARARGS, "table, keywords, progress, "),
    METHOD(verify, METH_VARARGS, "table, keywords, progress, "),
    METHOD(gc, METH_VARARGS, "table, keywords, progress, "),
    METHOD(build_index, METH_VARARGS, "table, column, keywords, progress, "),
    METHOD(drop_index, METH_VARARGS, "table, column, keywords, progress, "),
    METHOD(warm, METH_VARARGS, "table, column, keywords, progress, "),
    METHOD(search, METH_VARARGS, "table, column, queries, keywords, progress, "),
    METHOD(eval, METH_VARARGS, "table, column, queries, keywords, progress, "),
    METHOD(join, METH_VARARGS, "table, column, other, other_column, keywords, progress, "),
    METHOD(result_report, METH_O, "result, "),
    METHOD(result_row_ids, METH_O, "result, "),
    METHOD(result_hits, METH_O, "result, "),
    METHOD(merge_hits, METH_VARARGS, "queries, row_ids, distances, ranks, groups, keywords, "),
    METHOD(result_stream, METH_O, "result, "),
    METHOD(plan_index, METH_VARARGS, "table, column, keywords, progress, "),
    METHOD(plan_tasks, METH_O, "plan, "),
    METHOD(plan_segments, METH_VARARGS, "table, segments, keywords, progress, "),
    METHOD(segment_build, METH_VARARGS, "session, plan, progress, "),
    METHOD(segment_check, METH_O, "segment, "),
    METHOD(commit, METH_VARARGS, "table, segments, keywords, progress, "),
    METHOD(plugin_list, METH_O, "session, "),
    METHOD(plugin_check, METH_VARARGS, "library, keywords, "),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "lakedex._native",
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    return bridge_start() ? PyModuleDef_Init(&definition) : PyErr_NoMemory();
}
