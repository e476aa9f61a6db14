#include "frame.h"

#include <stdlib.h>
#include <string.h>

typedef struct copy {
    struct copy *next;
    char bytes[];
} copy;

static JavaVM *machine;
static jclass native_class;
static jmethodID fail, is_interrupted, warn, run_tasks;

JNIEXPORT void Java_lakedex_Native_initialize(JNIEnv *env, jclass own) {
    (*env)->GetJavaVM(env, &machine);
    native_class = (*env)->NewGlobalRef(env, own);
    fail = (*env)->GetStaticMethodID(env, own, "fail", "(I[B)V");
    is_interrupted = (*env)->GetStaticMethodID(env, own, "isInterrupted", "()Z");
    warn = (*env)->GetStaticMethodID(env, own, "warn", "([B)V");
    run_tasks =
        (*env)->GetStaticMethodID(env, own, "runTasks", "(Ljava/util/function/Consumer;[B)V");
}

static bool has_thrown(JNIEnv *env) { return (*env)->ExceptionCheck(env); }

static jbyteArray new_bytes(JNIEnv *env, const char *text) {
    size_t size = strlen(text);
    jbyteArray bytes = size <= INT32_MAX ? (*env)->NewByteArray(env, (jsize)size) : NULL;
    if (bytes)
        (*env)->SetByteArrayRegion(env, bytes, 0, (jsize)size, (const jbyte *)text);
    return bytes;
}

/* ---- Arguments ---- */

bool frame_ok(const frame *call) { return call->error.status == LDX_OK && !has_thrown(call->env); }

static void *out_of_memory(frame *call) {
    call->error = (ldx_error){.status = LDX_NO_MEMORY, .message = "out of memory"};
    return NULL;
}

static void *allocate(frame *call, size_t size) {
    copy *made = malloc(sizeof *made + size + 1);
    if (!made)
        return out_of_memory(call);
    made->next = call->copies;
    made->bytes[size] = '\0';
    call->copies = made;
    return made->bytes;
}

static const char *read_bytes(frame *call, jbyteArray bytes, size_t *size) {
    if (!bytes || !frame_ok(call))
        return NULL;
    *size = (*call->env)->GetArrayLength(call->env, bytes);
    jbyte *own = allocate(call, *size);
    if (own)
        (*call->env)->GetByteArrayRegion(call->env, bytes, 0, (jsize)*size, own);
    return (const char *)own;
}

static const char *read_item(frame *call, jobjectArray items, jsize at, size_t *size) {
    jobject item = (*call->env)->GetObjectArrayElement(call->env, items, at);
    const char *bytes = read_bytes(call, item, size);
    (*call->env)->DeleteLocalRef(call->env, item);
    return bytes;
}

const char *frame_text(frame *call, jbyteArray bytes) {
    size_t size;
    return read_bytes(call, bytes, &size);
}

const float *frame_floats(frame *call, jfloatArray floats) {
    if (!floats || !frame_ok(call))
        return NULL;
    jsize count = (*call->env)->GetArrayLength(call->env, floats);
    float *own = allocate(call, count * sizeof *own);
    if (own)
        (*call->env)->GetFloatArrayRegion(call->env, floats, 0, count, own);
    return own;
}

void frame_read_segments(frame *call, jobjectArray documents) {
    jsize count =
        documents && frame_ok(call) ? (*call->env)->GetArrayLength(call->env, documents) : 0;
    call->segments = allocate(call, count * sizeof(ldx_segment *));
    for (jsize at = 0; at < count && frame_ok(call); at++) {
        size_t size = 0;
        const char *json = read_item(call, documents, at, &size);
        ldx_segment *segment;
        if (frame_ok(call) && ldx_segment_parse(json, size, &segment, &call->error) == LDX_OK)
            call->segments[call->segment_count++] = segment;
    }
}

ldx_plan *frame_plan(frame *call, jbyteArray document) {
    size_t size = 0;
    const char *json = read_bytes(call, document, &size);
    ldx_plan *plan = NULL;
    if (frame_ok(call))
        ldx_plan_parse(json, size, &plan, &call->error);
    return plan;
}

jbyteArray frame_bytes(frame *call, const char *text) {
    if (!frame_ok(call))
        return NULL;
    jbyteArray bytes = text ? new_bytes(call->env, text) : NULL;
    return bytes ? bytes : out_of_memory(call);
}

void frame_begin(frame *call, JNIEnv *env, jobjectArray options) {
    *call = (frame){.env = env, .options = ldx_options_new()};
    if (!call->options)
        out_of_memory(call);
    jsize count = options ? (*env)->GetArrayLength(env, options) : 0;
    for (jsize at = 0; at < count && frame_ok(call); at += 2) {
        size_t size = 0;
        const char *key = read_item(call, options, at, &size);
        const char *value = read_item(call, options, at + 1, &size);
        if (ldx_options_add_bytes(call->options, key, value, size) != LDX_OK)
            out_of_memory(call);
    }
}

void frame_end(frame *call) {
    JNIEnv *env = call->env;
    ldx_options_free(call->options);
    for (size_t at = 0; at < call->segment_count; at++)
        ldx_segment_free((ldx_segment *)call->segments[at]);
    for (copy *next; call->copies; call->copies = next) {
        next = call->copies->next;
        free(call->copies);
    }
    /* What a callback has thrown is the cause. */
    if (call->error.status == LDX_OK || has_thrown(env))
        return;
    jbyteArray message = new_bytes(env, call->error.message);
    if (message)
        (*env)->CallStaticVoidMethod(env, native_class, fail, call->error.status, message);
}

/* ---- Callbacks ---- */

/* NULL on a thread of the library's own, such as the one that refreshes a table. */
static JNIEnv *current_env(void) {
    void *env = NULL;
    return (*machine)->GetEnv(machine, &env, JNI_VERSION_10) == JNI_OK ? env : NULL;
}

static int on_progress(void *payload, const char *stage, uint64_t done, uint64_t total) {
    JNIEnv *env = current_env();
    return env &&
           (has_thrown(env) || (*env)->CallStaticBooleanMethod(env, native_class, is_interrupted) ||
            has_thrown(env));
}

static void on_warning(void *payload, const char *message) {
    JNIEnv *env = current_env();
    jbyteArray bytes = env && !has_thrown(env) ? new_bytes(env, message) : NULL;
    if (!bytes)
        return;
    (*env)->CallStaticVoidMethod(env, native_class, warn, bytes);
    /* A logger that fails must not make a commit look failed. */
    (*env)->ExceptionClear(env);
    (*env)->DeleteLocalRef(env, bytes);
}

static int on_tasks(void *runner, const ldx_plan *plan) {
    JNIEnv *env = current_env();
    jbyteArray bytes = env && !has_thrown(env) ? new_bytes(env, ldx_plan_json(plan)) : NULL;
    if (!bytes)
        return 1;
    (*env)->CallStaticVoidMethod(env, native_class, run_tasks, runner, bytes);
    (*env)->DeleteLocalRef(env, bytes);
    return has_thrown(env);
}

void frame_set_session_callbacks(frame *call) {
    ldx_options_on_progress(call->options, on_progress, NULL);
    ldx_options_on_warning(call->options, on_warning, NULL);
}

void frame_set_task_runner(frame *call, jobject runner) {
    if (runner)
        ldx_options_on_tasks(call->options, on_tasks, runner);
}
