/* The frame of a call from Java: its arguments as C's, its callbacks, and its exception. Text
 * crosses as arrays of UTF-8, since JNI's strings have an encoding of their own. */
#ifndef LAKEDEX_JAVA_NATIVE_FRAME_H
#define LAKEDEX_JAVA_NATIVE_FRAME_H

#include <jni.h>
#include <lakedex/lakedex.h>

#include <stdbool.h>

/* After a failure the other functions do nothing, so one test of frame_ok covers them all. */
typedef struct frame {
    JNIEnv *env;
    ldx_error error;
    ldx_options *options;
    struct copy *copies;
    const ldx_segment **segments;
    size_t segment_count;
} frame;

/* `options` holds keys and values in turn, and may be NULL. */
void frame_begin(frame *call, JNIEnv *env, jobjectArray options);
bool frame_ok(const frame *call);
/* Frees what the frame holds, and throws if the call has failed. */
void frame_end(frame *call);

/* These last until frame_end, and are NULL for a NULL array. */
const char *frame_text(frame *call, jbyteArray bytes);
const float *frame_floats(frame *call, jfloatArray floats);
void frame_read_segments(frame *call, jobjectArray documents);
/* The caller frees it. */
ldx_plan *frame_plan(frame *call, jbyteArray document);
/* NULL text stands for a want of memory. */
jbyteArray frame_bytes(frame *call, const char *text);

/* Makes a session's calls heed Thread.interrupt, and log their warnings. */
void frame_set_session_callbacks(frame *call);
/* `runner` is a Consumer<Plan>, or NULL. */
void frame_set_task_runner(frame *call, jobject runner);

#endif
