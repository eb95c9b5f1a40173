// Splits blocks into one plane for each field, and joins them again. One work-item moves one block.
// Scalars describe the scheme and the layout, so one build serves them all.
//
// Places and sizes count bytes; a field that the scheme lacks has size 0. Fields move in pieces of
// four bytes, or whole if they are smaller. Codes of `*_bits` bits are unshuffled in runs of `*_run`
// bytes, unless `*_bits` is 0. Planes are transposed in batches of `rows` rows, which for one row
// changes nothing.
#include "../fields.cl"

// Where a block lies in its tensor.
typedef struct {
    size_t batch_start; // blocks before its batch
    uint row, col, rows;
} place;

place locate(uint n, uint row_blocks, uint rows) {
    uint line = n / row_blocks;
    uint row = line % rows;
    place found = {(line - row) * row_blocks, row, n % row_blocks, rows};
    return found;
}

// The index of a block's piece k in a plane with `pieces` pieces to a block.
size_t piece(place at, uint pieces, uint k) {
    return at.batch_start * pieces + (at.col * pieces + k) * at.rows + at.row;
}

void copy(global uchar *to, bytes from, uint size) {
    for (uint k = 0; k < size; k++) {
        to[k] = from[k];
    }
}

// Word k of a field once its codes are in element order.
uint unshuffled(bytes field, uint k, uint width, uint run) {
    if (width == 0) {
        return load_u32(field + 4 * k);
    }
    uint count = 32 / width;
    uint word = 0;
    for (uint i = 0; i < count; i += 4) {
        uint4 q = stripe(field, k * count + i, width, run) << ((i + make_uint4(0, 1, 2, 3)) * width);
        word |= q.x | q.y | q.z | q.w;
    }
    return word;
}

// Word k of a field as the block stores it, from a plane whose codes are in element order.
uchar4 shuffled(global const uint *plane, place at, uint pieces, uint k, uint width, uint run) {
    if (width == 0) {
        return as_uchar4(plane[piece(at, pieces, k)]);
    }
    uint in_run = 4 * k % run;
    uint start = (4 * k - in_run) * 8 + in_run * width;
    uint4 stored = 0;
    for (uint shift = 0; shift < 8; shift += width) {
        uint bit = start + shift * run;
        uint4 items = plane[piece(at, pieces, bit / 32)] >> (bit % 32);
        stored |= ((items >> (make_uint4(0, 1, 2, 3) * width)) & ((1u << width) - 1)) << shift;
    }
    return convert_uchar4(stored);
}

void split(global uint *plane, bytes field, place at, uint size, uint width, uint run) {
    for (uint k = 0; k < size / 4; k++) {
        plane[piece(at, size / 4, k)] = unshuffled(field, k, width, run);
    }
}

void join(global const uint *plane, global uchar *field, place at, uint size, uint width, uint run) {
    for (uint k = 0; k < size / 4; k++) {
        vstore4(shuffled(plane, at, size / 4, k, width, run), k, field);
    }
}

kernel void repack(global const uchar *src, global uint *qs, global uint *qh, global uint *scales,
                   global uchar *d, global uchar *m,
                   uint blocks, uint block_bytes, uint row_blocks, uint rows,
                   uint qs_at, uint qs_size, uint qs_bits, uint qs_run,
                   uint qh_at, uint qh_size, uint qh_bits, uint qh_run,
                   uint scales_at, uint scales_size, uint d_at, uint d_size, uint m_at, uint m_size) {
    size_t n = get_global_id(0);
    if (n >= blocks) {
        return;
    }
    bytes block = src + n * block_bytes;
    place at = locate(n, row_blocks, rows);
    split(qs, block + qs_at, at, qs_size, qs_bits, qs_run);
    split(qh, block + qh_at, at, qh_size, qh_bits, qh_run);
    split(scales, block + scales_at, at, scales_size, 0, 0);
    copy(d + piece(at, 1, 0) * d_size, block + d_at, d_size);
    copy(m + piece(at, 1, 0) * m_size, block + m_at, m_size);
}

kernel void restore(global uchar *dst, global const uint *qs, global const uint *qh,
                    global const uint *scales, global const uchar *d, global const uchar *m,
                    uint blocks, uint block_bytes, uint row_blocks, uint rows,
                    uint qs_at, uint qs_size, uint qs_bits, uint qs_run,
                    uint qh_at, uint qh_size, uint qh_bits, uint qh_run,
                    uint scales_at, uint scales_size, uint d_at, uint d_size, uint m_at, uint m_size) {
    size_t n = get_global_id(0);
    if (n >= blocks) {
        return;
    }
    global uchar *block = dst + n * block_bytes;
    place at = locate(n, row_blocks, rows);
    join(qs, block + qs_at, at, qs_size, qs_bits, qs_run);
    join(qh, block + qh_at, at, qh_size, qh_bits, qh_run);
    join(scales, block + scales_at, at, scales_size, 0, 0);
    copy(block + d_at, d + piece(at, 1, 0) * d_size, d_size);
    copy(block + m_at, m + piece(at, 1, 0) * m_size, m_size);
}
