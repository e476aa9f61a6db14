/* The methods of lakedex.Native. Java keeps each handle alive for the length of a call. */
#include "frame.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NATIVE(name) Java_lakedex_Native_##name

static void *pointer(jlong address) {
    return (void *)(intptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static jlong end_with_handle(frame *call, void *handle) {
    frame_end(call);
    return (jlong)(intptr_t)handle;
}

static jlong end_with_result(frame *call, ldx_result *result) {
    if (frame_ok(call))
        return end_with_handle(call, result);
    ldx_result_free(result);
    return end_with_handle(call, NULL);
}

static jbyteArray end_with_text(frame *call, const char *text) {
    jbyteArray bytes = frame_bytes(call, text);
    frame_end(call);
    return bytes;
}

JNIEXPORT jbyteArray NATIVE(version)(JNIEnv *env, jclass own) {
    frame call;
    frame_begin(&call, env, NULL);
    return end_with_text(&call, ldx_version());
}

/* ---- Sessions and tables ---- */

JNIEXPORT jlong NATIVE(sessionOpen)(JNIEnv *env, jclass own, jobjectArray options) {
    frame call;
    ldx_session *session = NULL;
    frame_begin(&call, env, options);
    frame_set_session_callbacks(&call);
    if (frame_ok(&call))
        ldx_session_open(call.options, &session, &call.error);
    return end_with_handle(&call, session);
}

JNIEXPORT void NATIVE(sessionCancel)(JNIEnv *env, jclass own, jlong session) {
    ldx_session_cancel(pointer(session));
}

JNIEXPORT jlong NATIVE(sessionStats)(JNIEnv *env, jclass own, jlong session) {
    frame call;
    ldx_result *result = NULL;
    frame_begin(&call, env, NULL);
    ldx_session_stats(pointer(session), NULL, &result, &call.error);
    return end_with_result(&call, result);
}

JNIEXPORT void NATIVE(sessionClose)(JNIEnv *env, jclass own, jlong session) {
    ldx_session_close(pointer(session));
}

JNIEXPORT jlong NATIVE(tableOpen)(JNIEnv *env, jclass own, jlong session, jbyteArray uri,
                                  jobjectArray options) {
    frame call;
    ldx_table *table = NULL;
    frame_begin(&call, env, options);
    const char *text = frame_text(&call, uri);
    if (frame_ok(&call))
        ldx_table_open(pointer(session), text, call.options, &table, &call.error);
    return end_with_handle(&call, table);
}

JNIEXPORT jlong NATIVE(tableVersion)(JNIEnv *env, jclass own, jlong table) {
    return ldx_table_version(pointer(table));
}

JNIEXPORT void NATIVE(tableRefresh)(JNIEnv *env, jclass own, jlong table) {
    frame call;
    frame_begin(&call, env, NULL);
    ldx_table_refresh(pointer(table), NULL, &call.error);
    frame_end(&call);
}

JNIEXPORT void NATIVE(tableClose)(JNIEnv *env, jclass own, jlong table) {
    ldx_table_close(pointer(table));
}

/* ---- Calls on a table ---- */

/* `which` is the ordinal of a Native.TableCall. */
JNIEXPORT jlong NATIVE(onTable)(JNIEnv *env, jclass own, jint which, jlong table,
                                jobjectArray options, jobject runner) {
    typedef ldx_status table_fn(ldx_table *, const ldx_options *, ldx_result **, ldx_error *);
    static table_fn *const functions[] = {ldx_info, ldx_query, ldx_optimize, ldx_verify, ldx_gc};
    frame call;
    ldx_result *result = NULL;
    frame_begin(&call, env, options);
    frame_set_task_runner(&call, runner);
    if (frame_ok(&call))
        functions[which](pointer(table), call.options, &result, &call.error);
    return end_with_result(&call, result);
}

/* `which` is the ordinal of a Native.ColumnCall. */
JNIEXPORT jlong NATIVE(onColumn)(JNIEnv *env, jclass own, jint which, jlong table,
                                 jbyteArray column, jobjectArray options) {
    typedef ldx_status column_fn(ldx_table *, const char *, const ldx_options *, ldx_result **,
                                 ldx_error *);
    static column_fn *const functions[] = {ldx_build_index, ldx_drop_index, ldx_warm};
    frame call;
    ldx_result *result = NULL;
    frame_begin(&call, env, options);
    const char *name = frame_text(&call, column);
    if (frame_ok(&call))
        functions[which](pointer(table), name, call.options, &result, &call.error);
    return end_with_result(&call, result);
}

JNIEXPORT jlong NATIVE(search)(JNIEnv *env, jclass own, jlong table, jbyteArray column,
                               jfloatArray queries, jint count, jint dimension,
                               jobjectArray options) {
    frame call;
    ldx_result *result = NULL;
    frame_begin(&call, env, options);
    const char *name = frame_text(&call, column);
    const float *values = frame_floats(&call, queries);
    if (frame_ok(&call))
        ldx_search(pointer(table), name, values, count, dimension, call.options, &result,
                   &call.error);
    return end_with_result(&call, result);
}

JNIEXPORT jlong NATIVE(join)(JNIEnv *env, jclass own, jlong table, jbyteArray column, jlong other,
                             jbyteArray other_column, jobjectArray options) {
    frame call;
    ldx_result *result = NULL;
    frame_begin(&call, env, options);
    const char *name = frame_text(&call, column), *other_name = frame_text(&call, other_column);
    if (frame_ok(&call))
        ldx_join(pointer(table), name, pointer(other), other_name, call.options, &result,
                 &call.error);
    return end_with_result(&call, result);
}

/* ---- Plans and segments, which Java holds as JSON ---- */

/* Plans an index of `column`, or else the merging of `segments`. */
JNIEXPORT jbyteArray NATIVE(plan)(JNIEnv *env, jclass own, jlong table, jbyteArray column,
                                  jobjectArray segments, jobjectArray options) {
    frame call;
    ldx_plan *plan = NULL;
    frame_begin(&call, env, options);
    const char *name = frame_text(&call, column);
    frame_read_segments(&call, segments);
    if (frame_ok(&call) && name)
        ldx_plan_index(pointer(table), name, call.options, &plan, &call.error);
    else if (frame_ok(&call))
        ldx_plan_segments(pointer(table), call.segments, call.segment_count, call.options, &plan,
                          &call.error);
    jbyteArray json = end_with_text(&call, plan ? ldx_plan_json(plan) : NULL);
    ldx_plan_free(plan);
    return json;
}

JNIEXPORT jobjectArray NATIVE(tasks)(JNIEnv *env, jclass own, jbyteArray document) {
    frame call;
    frame_begin(&call, env, NULL);
    ldx_plan *plan = frame_plan(&call, document);
    jsize count = plan ? (jsize)ldx_plan_task_count(plan) : 0;
    jobjectArray tasks =
        plan ? (*env)->NewObjectArray(env, count, (*env)->GetObjectClass(env, document), NULL)
             : NULL;
    for (jsize at = 0; at < count && frame_ok(&call); at++) {
        ldx_plan *single;
        if (ldx_plan_task(plan, at, &single, &call.error) != LDX_OK)
            break;
        jbyteArray json = frame_bytes(&call, ldx_plan_json(single));
        if (json)
            (*env)->SetObjectArrayElement(env, tasks, at, json);
        (*env)->DeleteLocalRef(env, json);
        ldx_plan_free(single);
    }
    ldx_plan_free(plan);
    frame_end(&call);
    return tasks;
}

JNIEXPORT jbyteArray NATIVE(buildSegment)(JNIEnv *env, jclass own, jlong session, jbyteArray task) {
    frame call;
    ldx_segment *segment = NULL;
    frame_begin(&call, env, NULL);
    ldx_plan *plan = frame_plan(&call, task);
    if (plan)
        ldx_segment_build(pointer(session), plan, 0, NULL, &segment, &call.error);
    jbyteArray json = end_with_text(&call, segment ? ldx_segment_json(segment) : NULL);
    ldx_segment_free(segment);
    ldx_plan_free(plan);
    return json;
}

JNIEXPORT jlong NATIVE(commit)(JNIEnv *env, jclass own, jlong table, jobjectArray segments,
                               jobjectArray options) {
    frame call;
    ldx_result *result = NULL;
    frame_begin(&call, env, options);
    frame_read_segments(&call, segments);
    if (frame_ok(&call))
        ldx_commit(pointer(table), call.segments, call.segment_count, call.options, &result,
                   &call.error);
    return end_with_result(&call, result);
}

/* ---- Results and their streams ---- */

JNIEXPORT jbyteArray NATIVE(resultReport)(JNIEnv *env, jclass own, jlong result) {
    frame call;
    frame_begin(&call, env, NULL);
    return end_with_text(&call, ldx_result_report(pointer(result)));
}

JNIEXPORT void NATIVE(resultFree)(JNIEnv *env, jclass own, jlong result) {
    ldx_result_free(pointer(result));
}

JNIEXPORT jlong NATIVE(streamOpen)(JNIEnv *env, jclass own, jlong result) {
    frame call;
    frame_begin(&call, env, NULL);
    struct ArrowArrayStream *stream = malloc(sizeof *stream);
    if (!stream)
        call.error = (ldx_error){.status = LDX_NO_MEMORY, .message = "out of memory"};
    if (stream && ldx_result_stream(pointer(result), stream, &call.error) == LDX_OK)
        return end_with_handle(&call, stream);
    free(stream);
    return end_with_handle(&call, NULL);
}

static ldx_status status_of(int code) {
    static const int codes[] = {
        [LDX_INVALID] = EINVAL,      [LDX_NOT_FOUND] = ENOENT, [LDX_UNSUPPORTED] = ENOSYS,
        [LDX_BAD_DATA] = EBADMSG,    [LDX_CONFLICT] = ESTALE,  [LDX_NO_MEMORY] = ENOMEM,
        [LDX_CANCELLED] = ECANCELED, [LDX_TIMEOUT] = ETIMEDOUT};
    for (size_t status = 0; status < sizeof codes / sizeof *codes; status++)
        if (codes[status] == code)
            return (ldx_status)status;
    return LDX_IO;
}

static void check_stream(JNIEnv *env, struct ArrowArrayStream *stream, int code) {
    if (code == 0)
        return;
    frame call;
    frame_begin(&call, env, NULL);
    const char *message = stream->get_last_error(stream);
    call.error.status = status_of(code);
    snprintf(call.error.message, sizeof call.error.message, "%s",
             message ? message : "out of memory");
    frame_end(&call);
}

JNIEXPORT void NATIVE(streamSchema)(JNIEnv *env, jclass own, jlong address, jlong schema) {
    struct ArrowArrayStream *stream = pointer(address);
    check_stream(env, stream, stream->get_schema(stream, pointer(schema)));
}

JNIEXPORT jboolean NATIVE(streamNext)(JNIEnv *env, jclass own, jlong address, jlong array) {
    struct ArrowArrayStream *stream = pointer(address);
    struct ArrowArray *batch = pointer(array);
    check_stream(env, stream, stream->get_next(stream, batch));
    return batch->release != NULL;
}

JNIEXPORT void NATIVE(streamClose)(JNIEnv *env, jclass own, jlong address) {
    struct ArrowArrayStream *stream = pointer(address);
    stream->release(stream);
    free(stream);
}
