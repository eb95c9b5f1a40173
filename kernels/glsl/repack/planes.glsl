// Where the fields of a block lie, in the block and in their planes. Scalars describe the scheme
// and the layout, so one build serves them all.

// Places and sizes count bytes; a field that the scheme lacks has size 0. `qs`, `qh` and `scales`
// move in pieces of four bytes, `d` and `m` as one piece each. Codes of `*_bits` bits are
// unshuffled in runs of `*_run` bytes, unless `*_bits` is 0. Planes are transposed in batches of
// `rows` rows, which for one row changes nothing.
layout(push_constant) uniform Params {
    uint blocks, block_bytes, row_blocks, rows;
    uint qs_at, qs_size, qs_bits, qs_run;
    uint qh_at, qh_size, qh_bits, qh_run;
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
