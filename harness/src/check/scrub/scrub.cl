// Fills local memory with the word in the buffer.
#define WORDS 8192

kernel void scrub(global uint *junk) {
    local uint memory[WORDS];
    uint word = junk[0];
    for (uint i = get_local_id(0); i < WORDS; i += 64) {
        memory[i] = word;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    // Never true, but the compiler cannot tell, and so keeps the stores.
    if (memory[word % WORDS] != word) {
        junk[1] = 0;
    }
}
