// The probes that need no optional feature. Tasks are numbered as in probe.rs.
struct Input { task: u32, one_half: f32, words: array<u32> }

@group(0) @binding(0) var<storage, read> src: Input;
@group(0) @binding(1) var<storage, read_write> dst: array<u32>;
@group(0) @binding(2) var<storage, read_write> narrow: array<u32>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let word = src.words[id.x];
    switch src.task {
        case 0u: { dst[id.x] = bitcast<u32>(unpack2x16float(narrow[id.x]).x); }
        case 1u: { narrow[id.x] = pack2x16float(vec2(bitcast<f32>(word), 0.0)); }
        case 2u: { dst[id.x] = bitcast<u32>(bitcast<f32>(word) * src.one_half); }
        default: {
            // A float sum has no closed form that could replace the loop.
            var sum = 0.0;
            for (var i = 0u; i < word; i++) { sum += src.one_half; }
            dst[id.x] = u32(sum * 2.0);
        }
    }
}
