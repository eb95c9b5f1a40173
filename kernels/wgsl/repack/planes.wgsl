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
struct Params {
    blocks: u32, block_bytes: u32, row_blocks: u32, rows: u32,
    qs_at: u32, qs_size: u32,
    qh_at: u32, qh_size: u32,
    scales_at: u32, scales_size: u32,
    d_at: u32, d_size: u32,
    m_at: u32, m_size: u32,
}

@group(0) @binding(6) var<uniform> p: Params;

// The index of block n's first piece in a plane with `pieces` pieces to a block. Its further
// pieces follow `p.rows` apart.
fn first_piece(n: u32, pieces: u32) -> u32 {
    let line = n / p.row_blocks;
    let row = line % p.rows;
    return ((line - row) * p.row_blocks + n % p.row_blocks * p.rows) * pieces + row;
}

// A mask of the lowest 1 to 4 bytes of a word.
fn low_bytes(count: u32) -> u32 {
    return 0xffffffffu >> (32 - 8 * count);
}
