@group(0) @binding(0) var<storage, read_write> reached: array<u32>;

@compute @workgroup_size(64, 2)
fn main(@builtin(local_invocation_index) index: u32, @builtin(subgroup_size) size: u32) {
    if (index >= size) {
        return;
    }
    subgroupBarrier();
    subgroupBarrier();
    // lavapipe 25 takes every subgroup through a short stretch of code that has no branch.
    if (index == 0) {
        reached[0] = 1;
    }
}
