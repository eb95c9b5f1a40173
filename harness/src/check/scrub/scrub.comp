// Fills workgroup memory with the word in the buffer.
#version 450
#define WORDS 8192
layout(local_size_x = 64) in;
layout(binding = 0) buffer Junk { uint junk[]; };
shared uint memory[WORDS];

void main() {
    uint word = junk[0];
    for (uint i = gl_LocalInvocationID.x; i < WORDS; i += 64) {
        memory[i] = word;
    }
    barrier();
    // Never true, but the compiler cannot tell, and so keeps the stores.
    if (memory[word % WORDS] != word) {
        junk[1] = 0;
    }
}
