// Fills workgroup memory with the word in the buffer. It is built for Vulkan.
const WORDS = 8192u;

@group(0) @binding(0) var<storage, read_write> junk: array<u32>;
var<workgroup> memory: array<u32, WORDS>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) mine: u32) {
    let word = junk[0];
    for (var i = mine; i < WORDS; i += 64u) {
        memory[i] = word;
    }
    workgroupBarrier();
    // Never true, but the compiler cannot tell, and so keeps the stores.
    if memory[word % WORDS] != word {
        junk[1] = 0u;
    }
}
