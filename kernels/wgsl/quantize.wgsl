// Turns rows of floats into rows of blocks, with the encoder in ENCODER_FILE. If INDEXED, each goes
// to the row that `ids` names, as in a cache, and all other rows stay. One invocation writes one block.
#define CODEBOOK_BINDING 4
#include ENCODER_FILE

// The extents are those of `src`. Offsets and strides count bytes, and in `ids` words: of a 64-bit
// index only the low word is read.
struct Params {
    row_blocks: u32, rows: u32, ne2: u32, ne3: u32,
    src_offset: u32, src_stride1: u32, src_stride2: u32, src_stride3: u32,
    dst_offset: u32, dst_stride1: u32, dst_stride2: u32, dst_stride3: u32,
#ifdef INDEXED
    ids_ne1: u32, ids_ne2: u32,
    ids_offset: u32, ids_stride0: u32, ids_stride1: u32, ids_stride2: u32,
#endif
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> dst: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> p: Params;
#ifdef INDEXED
@group(0) @binding(3) var<storage, read> ids: array<u32>;
#endif

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let block = id.x % p.row_blocks;
    let line = id.x / p.row_blocks;
    let i1 = line % p.rows;
    let batch = line / p.rows;
    let i2 = batch % p.ne2;
    let i3 = batch / p.ne2;
    if (i3 >= p.ne3) {
        return;
    }
#ifdef INDEXED
    let list = p.ids_offset + i2 % p.ids_ne1 * p.ids_stride1 + i3 % p.ids_ne2 * p.ids_stride2;
    let index = ids[list + i1 * p.ids_stride0];
#else
    let index = i1;
#endif
    let src_row = p.src_offset + i1 * p.src_stride1 + i2 * p.src_stride2 + i3 * p.src_stride3;
    let dst_row = p.dst_offset + index * p.dst_stride1 + i2 * p.dst_stride2 + i3 * p.dst_stride3;
    encode(src_row + block * BLOCK_LEN * NUMBER_BYTES);
    write_block(dst_row + block * BLOCK_BYTES);
}
