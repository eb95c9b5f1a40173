// Fills workgroup memory with word 0 of the buffer, as many times as word 1 says. It is built for Vulkan.
const WORDS = 8192u;

@group(0) @binding(0) var<storage, read_write> junk: array<u32>;
var<workgroup> memory: array<u32, WORDS>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) mine: u32) {
    let word = junk[0];
    let words = junk[1];
    for (var i = mine; i < words; i += 64u) {
        memory[i] = word;
    }
    workgroupBarrier();
    // Never true, but the compiler cannot tell, and so keeps the stores.
    if memory[word % words] != word {
        junk[1] = 0u;
    }
}
