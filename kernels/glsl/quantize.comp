#version 450
// Turns rows of floats into rows of blocks, with the encoder in ENCODER_FILE. If INDEXED, each goes
// to the row that `ids` names, as in a cache, and all other rows stay. One invocation writes one block.
#define CODEBOOK_BINDING 3

layout(local_size_x = 64) in;

layout(binding = 1) buffer Dst { uint dst[]; };
#ifdef INDEXED
layout(binding = 2) readonly buffer Ids { uint ids[]; };
#endif

// The extents are those of `src`. Offsets and strides count bytes, and in `ids` words: of a 64-bit
// index only the low word is read.
layout(push_constant) uniform Params {
    uint row_blocks, rows, ne2, ne3;
    uint src_offset, src_stride1, src_stride2, src_stride3;
    uint dst_offset, dst_stride1, dst_stride2, dst_stride3;
#ifdef INDEXED
    uint ids_ne1, ids_ne2;
    uint ids_offset, ids_stride0, ids_stride1, ids_stride2;
#endif
} p;

#include ENCODER_FILE

void main() {
    uint block = gl_GlobalInvocationID.x % p.row_blocks;
    uint line = gl_GlobalInvocationID.x / p.row_blocks;
    uint i1 = line % p.rows;
    uint batch = line / p.rows;
    uint i2 = batch % p.ne2;
    uint i3 = batch / p.ne2;
    if (i3 >= p.ne3) {
        return;
    }
#ifdef INDEXED
    uint list = p.ids_offset + i2 % p.ids_ne1 * p.ids_stride1 + i3 % p.ids_ne2 * p.ids_stride2;
    uint index = ids[list + i1 * p.ids_stride0];
#else
    uint index = i1;
#endif
    uint src_row = p.src_offset + i1 * p.src_stride1 + i2 * p.src_stride2 + i3 * p.src_stride3;
    uint dst_row = p.dst_offset + index * p.dst_stride1 + i2 * p.dst_stride2 + i3 * p.dst_stride3;
    clear_block();
    encode(src_row + block * BLOCK_LEN * NUMBER_BYTES);
    write_block(dst_row + block * BLOCK_BYTES);
}
