/* Reads and writes the Tensor and IVF messages. */
#include "format/lance/ivf_message.h"

#include "format/protobuf.h"

enum { TENSOR_TYPE = 1, TENSOR_SHAPE, TENSOR_DATA };
enum { IVF_OFFSETS = 2, IVF_LENGTHS, IVF_CENTROIDS };
/* Lance numbers half, float and double from 1, in the order of ldx_type_id. */
enum { TENSOR_HALF = 1, TENSOR_UINT8 = 4 };

static ldx_status parse_tensor(ldx_context *ctx, ldx_bytes bytes, ldx_buffer *shape,
                               ldx_lance_tensor *tensor) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &message));
    LDX_TRY(ldx_proto_integers(ctx, &message, TENSOR_SHAPE, shape));
    uint64_t type = message.integers[TENSOR_TYPE];
    if (type < TENSOR_HALF || type > TENSOR_UINT8)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read tensors of data type %" PRIu64,
                        type);
    const uint64_t *sizes = LDX_BUFFER_ITEMS(shape, uint64_t);
    ldx_bytes data = message.bytes[TENSOR_DATA];
    ldx_type_id element =
        type == TENSOR_UINT8 ? LDX_TYPE_UINT8 : (ldx_type_id)(LDX_TYPE_HALF + type - TENSOR_HALF);
    size_t width = ldx_type_width(&(ldx_type){.id = element});
    if (LDX_BUFFER_COUNT(shape, uint64_t) != 2 || sizes[0] > INT32_MAX || sizes[1] > INT32_MAX ||
        sizes[0] * sizes[1] != data.size / width || data.size % width != 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "a tensor's shape does not match its data");
    *tensor = (ldx_lance_tensor){element, sizes[0], sizes[1], data};
    return LDX_OK;
}

ldx_status ldx_lance_tensor_parse(ldx_context *ctx, ldx_bytes message, ldx_lance_tensor *tensor) {
    ldx_buffer shape = {0};
    ldx_status status = parse_tensor(ctx, message, &shape, tensor);
    ldx_buffer_release(&shape);
    return status;
}

static ldx_status parse_ivf(ldx_context *ctx, ldx_bytes bytes, uint64_t rows, ldx_arena *arena,
                            ldx_buffer *list, ldx_lance_ivf *ivf) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &message));
    LDX_TRY(ldx_proto_integers(ctx, &message, IVF_LENGTHS, list));
    size_t count = LDX_BUFFER_COUNT(list, uint64_t);
    const uint64_t *lengths = ldx_arena_copy(ctx, arena, list->data, list->size);
    uint64_t *offsets = ldx_arena_alloc(ctx, arena, count + 1, sizeof *offsets);
    if (!lengths || !offsets)
        return LDX_NO_MEMORY;
    *ivf = (ldx_lance_ivf){count, offsets, lengths};
    if (ldx_proto_has(&message, IVF_CENTROIDS))
        LDX_TRY(parse_tensor(ctx, message.bytes[IVF_CENTROIDS], list, &ivf->centroids));
    LDX_TRY(ldx_proto_integers(ctx, &message, IVF_OFFSETS, list));
    size_t offset_count = LDX_BUFFER_COUNT(list, uint64_t);
    if ((offset_count != count && offset_count != 0) ||
        (ivf->centroids.rows != count && ivf->centroids.rows != 0))
        return ldx_fail(ctx, LDX_BAD_DATA, "an IVF model disagrees on its number of partitions");
    /* Without offsets, the partitions follow one another. */
    for (size_t i = 0; i < count; i++) {
        if (offset_count > 0)
            offsets[i] = LDX_BUFFER_ITEMS(list, uint64_t)[i];
        if (offsets[i] > rows || lengths[i] > rows - offsets[i])
            return ldx_fail(ctx, LDX_BAD_DATA, "partition %zu passes the end of the file's rows",
                            i);
        offsets[i + 1] = offsets[i] + lengths[i];
    }
    return LDX_OK;
}

ldx_status ldx_lance_ivf_parse(ldx_context *ctx, ldx_bytes message, uint64_t rows, ldx_arena *arena,
                               ldx_lance_ivf *ivf) {
    ldx_buffer list = {0};
    ldx_status status = parse_ivf(ctx, message, rows, arena, &list, ivf);
    ldx_buffer_release(&list);
    return status;
}

static void put_packed(ldx_context *ctx, ldx_buffer *out, uint32_t number, const uint64_t *values,
                       size_t count) {
    size_t packed = ldx_proto_begin(ctx, out, number);
    for (size_t i = 0; i < count; i++)
        ldx_buffer_put_varint(ctx, out, values ? values[i] : 0);
    ldx_proto_end(ctx, out, packed);
}

ldx_status ldx_lance_tensor_write(ldx_context *ctx, const ldx_lance_tensor *tensor,
                                  ldx_buffer *message) {
    ldx_proto_put_integer(ctx, message, TENSOR_TYPE,
                          tensor->element == LDX_TYPE_UINT8
                              ? TENSOR_UINT8
                              : TENSOR_HALF + tensor->element - LDX_TYPE_HALF);
    put_packed(ctx, message, TENSOR_SHAPE, (const uint64_t[]){tensor->rows, tensor->columns}, 2);
    ldx_proto_put_bytes(ctx, message, TENSOR_DATA, tensor->data);
    return ldx_buffer_status(ctx, message);
}

ldx_status ldx_lance_ivf_write(ldx_context *ctx, const ldx_lance_ivf *ivf, ldx_buffer *message) {
    put_packed(ctx, message, IVF_OFFSETS, ivf->offsets, ivf->count);
    put_packed(ctx, message, IVF_LENGTHS, ivf->lengths, ivf->count);
    if (ivf->centroids.rows > 0) {
        size_t centroids = ldx_proto_begin(ctx, message, IVF_CENTROIDS);
        LDX_TRY(ldx_lance_tensor_write(ctx, &ivf->centroids, message));
        ldx_proto_end(ctx, message, centroids);
    }
    return ldx_buffer_status(ctx, message);
}
