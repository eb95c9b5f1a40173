// Where the fields of a block lie, in the block and in their planes.

// Codes of `*_BITS` bits are unshuffled in runs of `*_RUN` bytes, unless `*_BITS` is 0. These are
// macros because they divide, which is slow unless the compiler knows them.
#ifndef QS_BITS
#define QS_BITS 0
#define QS_RUN 0
#endif
#ifndef QH_BITS
#define QH_BITS 0
#define QH_RUN 0
#endif

// Places and sizes count bytes; a field that the scheme lacks has size 0. `qs`, `qh` and `scales`
// move in pieces of four bytes, `d` and `m` as one piece each. Planes are transposed in batches of
// `rows` rows, which for one row changes nothing.
layout(push_constant) uniform Params {
    uint blocks, block_bytes, row_blocks, rows;
    uint qs_at, qs_size;
    uint qh_at, qh_size;
    uint scales_at, scales_size;
    uint d_at, d_size;
    uint m_at, m_size;
} p;

// The index of block n's first piece in a plane with `pieces` pieces to a block. Its further
// pieces follow `p.rows` apart.
uint first_piece(uint n, uint pieces) {
    uint line = n / p.row_blocks;
    uint row = line % p.rows;
    return ((line - row) * p.row_blocks + n % p.row_blocks * p.rows) * pieces + row;
}

// A mask of the lowest 1 to 4 bytes of a word.
uint low_bytes(uint count) {
    return 0xffffffffu >> (32 - 8 * count);
}
