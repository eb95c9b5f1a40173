//! Matrix products in single kernels: their operands, their steps, and the faults that they invite.

mod common;

use common::{Ended, Sandbox};

/// Q8_0 times `x`, one work-item for each output. A fault replaces part of its text.
const MAT_MUL: &str = "
kernel void mat_mul(global const uchar *src, global const float *x, global float *dst,
                    global const float *bias, global const float *residual,
                    uint cols, uint rows, uint columns, uint r2, uint x_stride, uint dst_stride) {
    uint row = get_global_id(0), column = get_global_id(1), batch = get_global_id(2);
    src += (batch / r2 * rows + row) * (size_t)(cols / 32 * 34);
    x += (batch * columns + column) * x_stride;
    float sum = 0;
    for (uint i = 0; i < cols; i++) {
        global const uchar *block = src + i / 32 * 34;
        float weight = vload_half(0, (global const half *)block) * (char)block[2 + i % 32];
        sum += weight * x[i];
    }
    sum += bias[row] + residual[(batch * columns + column) * rows + row];
    dst[(batch * columns + column) * dst_stride + row] = sum;
}
";
const MAT_MUL_KEYS: &str = r#"
kernel = "k.cl"
op = "mat_mul"
scheme = "q8_0"
bind = ["src", "x", "dst", "bias", "residual"]
threads = ["rows", "x.ne1", "x.ne2"]
set = { cols = "cols", rows = "rows", columns = "x.ne1", r2 = "x.ne2 / ne2", x_stride = "x.nb1 / 4", dst_stride = "dst.nb1 / 4" }
"#;
const IN_F16: &str = "float in_f16(float number) {
    ushort bits;
    vstore_half(number, 0, (private half *)&bits);
    return vload_half(0, (private const half *)&bits);
}";

/// The steps of a mat-vec of Q8_0: split the blocks, quantise `x`, sum each half of a row, add the halves.
const STEPS: &str = "
kernel void split(global const uchar *src, global char *codes, global float *d) {
    size_t block = get_global_id(0);
    d[block] = vload_half(0, (global const half *)(src + block * 34));
    for (uint i = 0; i < 32; i++) codes[block * 32 + i] = src[block * 34 + 2 + i];
}
kernel void quantise(global const float *x, global uchar *q) {
    x += get_global_id(0) * 32, q += get_global_id(0) * 34;
    float most = 0;
    for (uint i = 0; i < 32; i++) most = fmax(most, fabs(x[i]));
    vstore_half(most / 127, 0, (global half *)q);
    for (uint i = 0; i < 32; i++) q[2 + i] = (char)(most > 0 ? round(x[i] / (most / 127)) : 0);
}
kernel void multiply(global const char *codes, global const float *d, global const uchar *q,
                     global float *halves, uint blocks, uint rows) {
    uint row = get_global_id(0), part = get_global_id(1);
    float sum = 0;
    for (uint at = part; at < blocks; at += 2) {
        int whole = 0;
        for (uint i = 0; i < 32; i++) whole += codes[((size_t)row * blocks + at) * 32 + i] * (char)q[at * 34 + 2 + i];
        sum += d[row * blocks + at] * vload_half(0, (global const half *)(q + at * 34)) * whole;
    }
    halves[part * rows + row] = sum;
}
kernel void add(global const float *halves, global float *dst, uint rows) {
    dst[get_global_id(0)] = halves[get_global_id(0)] + halves[rows + get_global_id(0)];
}
";
const STEPS_KEYS: &str = r#"
kernel = "k.cl"
op = "mat_vec"
scheme = "q8_0"
buffers = { codes = "src.qs", d = "src.d | f32", q = "q8_0", halves = "parts:2" }
set = { rows = "rows", blocks = "cols >> log2(block_len)" }

[[step]]
entry = "split"
bind = ["src", "codes", "d"]
threads = "blocks"

[[step]]
entry = "quantise"
bind = ["x", "q"]
threads = "cols / 32"

[[step]]
entry = "multiply"
bind = ["codes", "d", "q", "halves"]
threads = ["rows", 2]

[[step]]
entry = "add"
bind = ["halves", "dst"]
threads = "rows"
"#;

/// `text` with one piece replaced, which must be there.
fn changed(text: &str, (old, new): (&str, &str)) -> String {
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}

fn quick(sandbox: &Sandbox, file: &str, kernel: &str, keys: &str) -> Ended {
    sandbox.write(file, kernel);
    sandbox.write("k.toml", keys);
    sandbox.run(["run", "k.toml", "--profile=quick"])
}

fn mat_mul(change: (&str, &str), keys: &str) -> Ended {
    let kernel = format!("{IN_F16}{}", changed(MAT_MUL, change));
    quick(&Sandbox::new(), "k.cl", &kernel, &format!("{MAT_MUL_KEYS}{keys}"))
}

#[test]
fn a_right_product_passes_with_a_bias_and_a_residual() {
    mat_mul(("", ""), "").exits(0);
}

#[test]
fn a_wrong_address_in_a_product_is_found_and_placed() {
    let faults = [
        (("column) * x_stride", "column) * cols"), "x.nb1"),
        (("column) * dst_stride", "column) * rows"), "dst.nb1"),
        (("batch / r2 *", "batch % (uint)(get_global_size(2) / r2) *"), "broadcast along ne2"),
        (("bias[row]", "bias[0]"), "FAIL"),
        (("residual[(batch * columns + column)", "residual[(column)"), "ne2"),
    ];
    for (fault, words) in faults {
        mat_mul(fault, "").exits(1).says(words);
    }
}

#[test]
fn small_losses_of_precision_fail() {
    for fault in [
        ("* x[i]", "* as_float(as_uint(x[i]) & ~0x7ffu)"),
        ("* x[i]", "* clamp(x[i], -65504.0f, 65504.0f)"),
        ("* x[i]", "* (fabs(x[i]) < 1e-9f ? 0 : x[i])"),
        ("bias[row]", "in_f16(bias[row])"),
    ] {
        mat_mul(fault, "").exits(1);
    }
}

#[test]
fn a_kernel_that_narrows_passes_once_its_manifest_says_so() {
    let narrowed = ("weight * x[i]", "in_f16(weight) * in_f16(x[i])");
    mat_mul(narrowed, "").exits(1).says("is right for \"f16 x, f16 weights, f32 sum\"");
    mat_mul(narrowed, "arithmetic = 'f16 x, f16 weights'").exits(0);
    let in_f16 = ("sum += weight * x[i]", "sum = in_f16(sum + in_f16(weight) * in_f16(x[i]))");
    mat_mul(in_f16, "precision = 'f16'").exits(0);
    mat_mul(in_f16, "arithmetic = 'f16 x, f16 weights'").exits(1);
}

#[test]
fn a_product_can_have_an_f16_output() {
    let store = (
        "dst[(batch * columns + column) * dst_stride + row] = sum",
        "vstore_half(sum, (batch * columns + column) * dst_stride + row, (global half *)dst)",
    );
    let keys = format!("{}output = 'f16'", changed(MAT_MUL_KEYS, ("dst.nb1 / 4", "dst.nb1 / 2")));
    let kernel = format!("{IN_F16}{}", changed(MAT_MUL, store));
    quick(&Sandbox::new(), "k.cl", &kernel, &keys).exits(0);
    quick(
        &Sandbox::new(),
        "k.cl",
        &changed(&kernel, ("sum += weight * x[i]", "sum = in_f16(sum + weight * x[i])")),
        &keys,
    )
    .exits(1);
}

/// Q4_1 times `x`, which `code`, `step` and `total` read. The minimum goes by the blocks' own sums.
fn on_blocks(arguments: &str, [code, step, total]: [&str; 3], keys: &str) -> Ended {
    let kernel = format!(
        "#define F16(at) vload_half(0, (global const half *)(at))
        kernel void mat_mul(global const uchar *src, global float *dst, {arguments}, uint blocks, uint rows) {{
            uint row = get_global_id(0), column = get_global_id(1);
            float sum = 0;
            for (uint at = 0; at < blocks; at++) {{
                global const uchar *block = src + ((size_t)row * blocks + at) * 20;
                uint b = column * blocks + at;
                int whole = 0;
                for (uint i = 0; i < 32; i++) whole += (block[4 + i % 16] >> i / 16 * 4 & 15) * {code};
                sum += F16(block) * {step} * whole + F16(block + 2) * {total};
            }}
            dst[column * rows + row] = sum;
        }}"
    );
    let keys = format!(
        "kernel = 'k.cl'\nop = 'mat_mul'\nscheme = 'q4_1'\nthreads = ['rows', 'x.ne1']\n\
         set = {{ blocks = 'cols / 32', rows = 'rows' }}\n{keys}"
    );
    quick(&Sandbox::new(), "k.cl", &kernel, &keys)
}

#[test]
fn activations_can_be_blocks_in_every_form() {
    let whole = "activations = 'q8_1'\nbind = ['src', 'dst', 'x']";
    let (bytes, code, total) = ("global const char *x", "x[b * 36 + 4 + i]", "F16(x + b * 36 + 2)");
    on_blocks(bytes, [code, "F16(x + b * 36)", total], whole).exits(0);
    let without_last_bit = "as_float(as_uint(F16(x + b * 36)) & ~0x2000u)";
    on_blocks(bytes, [code, without_last_bit, total], whole).exits(1);

    let grouped = [
        "x[b / 4 * 144 + 16 + b % 4 * 32 + i]",
        "F16(x + b / 4 * 144 + b % 4 * 4)",
        "F16(x + b / 4 * 144 + b % 4 * 4 + 2)",
    ];
    on_blocks(bytes, grouped, &changed(whole, ("'x'", "'x | group 4'"))).exits(0);
    on_blocks(bytes, grouped, whole).exits(1);

    let planes = changed(whole, ("'x'", "'x.qs', 'x.d | f32', 'x.s'"));
    let arguments = "global const char *q, global const float *d, global const ushort *s";
    on_blocks(arguments, ["q[b * 32 + i]", "d[b]", "F16(s + b)"], &planes).exits(0);

    let (step, sums) = (
        "*(global const float *)(x + b / 8 * 292)",
        "(global const short *)(x + b / 8 * 292 + 260)",
    );
    let total = format!("{step} * (({sums})[b % 8 * 2] + ({sums})[b % 8 * 2 + 1])");
    let (code, keys) = ("x[b / 8 * 292 + 4 + b % 8 * 32 + i]", changed(whole, ("q8_1", "q8_k")));
    on_blocks(bytes, [code, step, &total], &keys).exits(0);
    on_blocks(bytes, [code, &format!("fabs({step})"), &total], &keys).exits(1);
}

#[test]
fn plain_weights_and_activations_can_come_through_images() {
    let kernel = "kernel void mat_vec(read_only image1d_buffer_t weights, read_only image1d_buffer_t x, global float *dst, uint cols) {
        float sum = 0;
        for (uint i = 0; i < cols; i++)
            sum += as_float(read_imageui(weights, (int)(get_global_id(0) * cols + i)).x << 16) * as_float(read_imageui(x, (int)i).x << 16);
        dst[get_global_id(0)] = sum;
    }";
    let keys = "kernel = 'k.cl'\nop = 'mat_vec'\nscheme = 'bf16'\nactivations = 'bf16'\nbind = ['src', 'x', 'dst']\n\
                threads = 'rows'\nset = { cols = 'cols' }\n";
    quick(&Sandbox::new(), "k.cl", kernel, keys)
        .exits(2)
        .says("is an image, and its pixel is not given");
    let keys = format!("{keys}images = {{ weights = 'r16ui', x = 'R16UI' }}");
    quick(&Sandbox::new(), "k.cl", kernel, &keys).exits(0);
    quick(&Sandbox::new(), "k.cl", &changed(kernel, ("i < cols", "i < cols / 2 * 2")), &keys)
        .exits(1);
}

#[test]
fn a_wrong_expert_is_found() {
    let read = |file: &str| {
        std::fs::read_to_string(common::root().join("kernels/wgsl").join(file)).unwrap()
    };
    let include = format!("--include={}", common::root().join("kernels/wgsl").display());
    for fault in [
        ("output % p.x_rows", "0"),
        ("* p.ids_stride1", "* p.used"),
        ("expert * p.src_stride2", "expert % 256 * p.src_stride2"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("mat_mul_id.wgsl", changed(&read("mat_mul_id.wgsl"), fault));
        sandbox.write("k.toml", read("mat_mul_id.toml"));
        sandbox
            .run(["run", "k.toml", "--scheme=q4_0", "--fail-fast", "--no-diagnosis", &include])
            .exits(1);
    }
}

#[test]
fn several_steps_make_one_job() {
    quick(&Sandbox::new(), "k.cl", STEPS, STEPS_KEYS).exits(0);
}

#[test]
fn a_failure_names_the_first_wrong_step_and_replays() {
    let faults = [
        (
            ("src[block * 34 + 2 + i]", "src[block * 34 + 2 + (i ^ 1)]"),
            "step 1 (k.cl:split) is the first whose output is wrong: byte",
        ),
        (
            ("round(x[i]", "trunc(x[i]"),
            "step 2 (k.cl:quantise) is the first whose output is wrong: byte",
        ),
        (
            ("at += 2", "at += 3"),
            "step 3 (k.cl:multiply) is the first whose output is wrong: the parts",
        ),
        (
            ("] + halves[", "] - halves["),
            "in step 4 (k.cl:add); all that the steps before it passed on is right",
        ),
        (
            ("row] = sum;", "row] = sum; halves[2 * rows] = 0;"),
            "step 3 (k.cl:multiply) wrote outside halves",
        ),
    ];
    for (fault, words) in faults {
        let sandbox = Sandbox::new();
        quick(&sandbox, "k.cl", &changed(STEPS, fault), STEPS_KEYS).exits(1).says(words);
        let folder = format!("qconform.out/{}", sandbox.only_result().replay.unwrap());
        sandbox.run(["replay", &folder]).exits(1);
        (1..=4).for_each(|step| drop(sandbox.write(format!("{folder}/step-{step}.cl"), STEPS)));
        sandbox.run(["replay", &folder]).exits(0);
    }
}

#[test]
fn a_product_replays_with_its_addends_and_its_arithmetic() {
    let sandbox = Sandbox::new();
    let right = format!("{IN_F16}{}", changed(MAT_MUL, ("weight * x[i]", "in_f16(weight) * x[i]")));
    let keys = format!("{MAT_MUL_KEYS}arithmetic = 'f16 weights'");
    quick(&sandbox, "k.cl", &changed(&right, ("bias[row]", "bias[0]")), &keys).exits(1);
    let folder = format!("qconform.out/{}", sandbox.only_result().replay.unwrap());
    sandbox.run(["replay", &folder]).exits(1);
    sandbox.write("right.cl", right);
    sandbox.run(["replay", &folder, "--kernel=right.cl"]).exits(0);
}

#[test]
fn mistakes_in_steps_are_refused() {
    let mistakes = [
        (
            ("entry = \"add\"", "entry = \"add\"\noutput = \"f16\""),
            "`output` holds for the whole job",
        ),
        (("[\"halves\", \"dst\"]", "[\"halfs\", \"dst\"]"), "did you mean `halves`?"),
        (("[\"x\", \"q\"]", "[\"unused\", \"q\"]"), "`bind` has no `x`"),
        (("q = \"q8_0\"", "q = \"dst\""), "a named buffer cannot hold `dst`"),
        (("q = \"q8_0\"", "src = \"q8_0\""), "a buffer cannot be called `src`"),
        (("src.d | f32", "src.qs | f32"), "a plane that holds an f16"),
        (("parts:2", "parts:0"), "the size of the buffer `halves`"),
        (("scheme =", "precision = 'f16'\nscheme ="), "no input is exact"),
        (
            ("entry = \"add\"", "kernel = 'k.wgsl'"),
            "this step runs on opencl, and the last on wgpu",
        ),
    ];
    for (mistake, words) in mistakes {
        let sandbox = Sandbox::new();
        sandbox.write("k.wgsl", "");
        quick(&sandbox, "k.cl", STEPS, &changed(STEPS_KEYS, mistake)).exits(2).says(words);
    }
}

#[test]
fn a_driver_that_loses_subgroups_is_not_taken_for_a_wrong_kernel() {
    let kernel = "#version 450
        #extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 128) in;
        layout(binding = 0) readonly buffer Src { uint src[]; };
        layout(binding = 1) writeonly buffer Dst { uint dst[]; };
        void main() {
            if (gl_SubgroupID > 0) return;
            subgroupBarrier();
            subgroupBarrier();
            if (gl_SubgroupInvocationID == 0) dst[gl_WorkGroupID.x] = src[gl_WorkGroupID.x];
        }";
    let keys = "kernel = 'k.comp'\nscheme = 'i32'\noutput = 'i32'\nbind = ['src', 'dst']\ngroups = 'blocks'";
    let sandbox = Sandbox::new();
    let _ = quick(&sandbox, "k.comp", kernel, keys);
    assert!(!sandbox.only_result().verdict.fails(), "{}", sandbox.only_result().log);
}
