// Fills local memory with word 0 of the buffer, as many times as word 1 says.
#define WORDS 8192

kernel void scrub(global uint *junk) {
    local uint memory[WORDS];
    uint word = junk[0], words = junk[1];
    for (uint i = get_local_id(0); i < words; i += 64) {
        memory[i] = word;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    // Never true, but the compiler cannot tell, and so keeps the stores.
    if (memory[word % words] != word) {
        junk[1] = 0;
    }
}
