//! Tests of all that needs no GPU. They compile with the NVRTC that `cargo xtask setup` installs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::prelude::*;

use super::api::Error;
use super::compile::{self, Compiled};
use super::nvrtc::Nvrtc;
use super::ptx;
use crate::backend::tests::assert_fails;
use crate::backend::{BindingKind, Build, Failure, Interface};
use crate::job::Job;
use crate::manifest;
use crate::source::{Kernel, Language, Source};

/// The oldest that NVRTC 13 knows. Being virtual, it spares the tests the machine code.
const ARCHITECTURE: &str = "compute_75";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn compile(kernel: &Kernel, architecture: &str) -> Result<(Compiled, Vec<u8>), Failure> {
    static NVRTC: LazyLock<Nvrtc> = LazyLock::new(|| {
        let target = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned();
        Nvrtc::load(&target.join("tools/cuda/nvidia/cu13")).expect("cargo xtask setup --install")
    });
    let source = Source::load(kernel).unwrap();
    let build = Build { kernel, source: &source, spec: BTreeMap::new() };
    match kernel.language {
        Language::Cuda => compile::with(&NVRTC, &build, architecture),
        _ => compile::file(&build, architecture),
    }
}

fn interface(compiled: &Compiled, kernel: &Kernel) -> Result<Interface, Failure> {
    Ok(compiled.choose(kernel)?.reflect(kernel.parameters.as_deref())?.0)
}

/// Builds the first of the files, and describes each of its bindings and scalars.
fn reflect(
    files: &[(&str, &str)],
    architecture: &str,
    change: impl FnOnce(&mut Kernel),
) -> Result<Vec<String>, Failure> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut kernel = manifest::bare_kernel(&folder.path().join(files[0].0)).unwrap();
    change(&mut kernel);
    let interface = interface(&compile(&kernel, architecture)?.0, &kernel)?;
    let bindings = interface.bindings.iter().map(|it| match (it.kind, it.writable) {
        (BindingKind::Local, _) => format!("shared {}", it.name),
        (_, true) => format!("*{}", it.name),
        (_, false) => format!("const *{}", it.name),
    });
    let scalars = interface.scalars.iter();
    let scalars =
        scalars.map(|it| format!("{} {:?}{} @{}", it.name, it.kind, it.bytes * 8, it.offset));
    Ok(bindings.chain(scalars).chain(interface.local.map(|it| format!("{it:?}"))).collect())
}

fn cuda(text: &str, entry: Option<&str>) -> Result<Vec<String>, Failure> {
    reflect(&[("k.cu", text)], ARCHITECTURE, |kernel| kernel.entry = entry.map(str::to_owned))
}

fn of_ptx(list: &str, parameters: Option<&str>) -> Result<Vec<String>, Failure> {
    let text = format!("// .entry no()\n.file 1 \"/*\"\n.visible .entry k{list} {{ {{ }} ret; }}");
    reflect(&[("k.ptx", &text)], "", |kernel| kernel.parameters = parameters.map(str::to_owned))
}

fn jobs(folder: &str) -> Vec<Job> {
    manifest::load(&root().join(folder), &manifest::Options::default()).unwrap()
}

#[test]
fn every_cuda_kernel_of_ours_compiles_and_fits_its_manifest() {
    let jobs = [jobs("kernels/cuda"), jobs("harness/tests/fixtures/cuda")].concat();
    let mut programs = BTreeMap::<_, Vec<&Job>>::new();
    for job in &jobs {
        let kernel = job.kernel().unwrap();
        let key = (&kernel.path, &kernel.defines, compile::name_expression(kernel));
        programs.entry(key).or_default().push(job);
    }
    assert!(programs.len() > 80);
    programs.par_iter().for_each(|(_, jobs)| {
        let built = compile(jobs[0].kernel().unwrap(), ARCHITECTURE);
        let (compiled, _) = built.unwrap_or_else(|why| panic!("{}: {why}", jobs[0].id));
        // A vector that is written as in OpenCL C would compile, with only a warning.
        assert!(
            compiled.log.is_empty() || jobs[0].kernel().unwrap().path.ends_with("faults.cu"),
            "{}",
            compiled.log
        );
        for job in jobs {
            let (interface, call) =
                (interface(&compiled, job.kernel().unwrap()).unwrap(), job.call.as_ref().unwrap());
            assert_eq!(interface.bindings.len(), call.bind.value.len(), "{}", job.id);
            assert!(call.local.is_some() || interface.local.is_some(), "{}", job.id);
            for scalar in &interface.scalars {
                assert!(
                    [&scalar.name, "*"].iter().any(|key| call.set.contains_key(*key)),
                    "{}",
                    job.id
                );
            }
        }
    });
}

/// So they can share the snapshots.
#[test]
fn the_cuda_kernels_have_the_jobs_of_the_opencl_ones() {
    let described = |job: Job| {
        let (call, id) = (job.call.as_ref().unwrap(), job.id.split_once('/').unwrap().1);
        let set = Vec::from_iter(call.set.iter().map(|(key, setting)| (key, &setting.value)));
        format!("{} {:?} {:?} {set:?}", id.replace(".cu", ".cl"), call.bind.value, call.grid.value)
    };
    let [cuda, opencl] = ["kernels/cuda", "kernels/opencl"]
        .map(|folder| BTreeSet::from_iter(jobs(folder).into_iter().map(described)));
    assert_eq!(cuda.symmetric_difference(&opencl).next(), None);
}

#[test]
fn parameters_have_their_names_and_types_through_macros_and_structures() {
    let text = "#include <cuda_fp16.h>
        #include \"stdint.h\"
        typedef const uint8_t *bytes;
        enum Mode { PLAIN };
        struct Base { char tag; };
        struct Shape : Base { static const int N = 2; int64_t nb[N]; float *out; };
        #define KERNEL(name) extern \"C\" __global__ void name##_f32(bytes __restrict__ src, \\
            Shape shape, uint2 size, half h, const bool flag, Mode mode, double)
        KERNEL(decode) {}";
    let expected = [
        "const *src",
        "*shape.out",
        "shape.tag Signed8 @0",
        "shape.nb[0] Signed64 @8",
        "shape.nb[1] Signed64 @16",
        "size.x Unsigned32 @0",
        "size.y Unsigned32 @4",
        "h Float16 @0",
        "flag Unsigned8 @0",
        "mode Signed32 @0",
        "arg6 Float64 @0",
    ];
    // NVRTC has another code generator from Blackwell on.
    for architecture in ["sm_90", "sm_100"] {
        assert_eq!(reflect(&[("k.cu", text)], architecture, |_| {}).unwrap(), expected);
    }
    let bits = "struct Bits { int low : 3; }; __global__ void k(Bits bits) {}";
    assert_fails!(cuda(bits, None), Usage, "parameter 0 of `k` cannot be passed: `bits.low`");
}

#[test]
fn pointers_are_put_among_the_scalars_of_their_structure() {
    let kernel = jobs("harness/tests/fixtures/cuda/template.toml")[0].kernel().unwrap().clone();
    let (compiled, cubin) = compile(&kernel, "sm_90").unwrap();
    assert!(cubin.starts_with(b"\x7fELF"));
    let (_, arguments) = compiled.choose(&kernel).unwrap().reflect(None).unwrap();
    let values = arguments.values(|_, bytes| vec![9; bytes], &[0x0101_0101_0101_0101, 0]);
    assert_eq!(values, [[[1; 8], [9; 8], [9; 8], [0; 8]].concat(), vec![9; 2]]);
}

#[test]
fn an_entry_is_named_as_in_the_source() {
    let text = "static __global__ void plain(int a) {}
        __global__ void twice(int b) {}
        __global__ void twice(float c) {}
        template <class T> __global__ void typed(T d) {}";
    assert_eq!(cuda(text, Some("plain")).unwrap(), ["a Signed32 @0"]);
    assert_eq!(cuda(text, Some("_Z5twicef")).unwrap(), ["c Float32 @0"]);
    assert_eq!(cuda(text, Some("typed<short>")).unwrap(), ["d Signed16 @0"]);
    assert_fails!(cuda(text, Some("twice")), Usage, "plain, _Z5twicei, _Z5twicef");
    assert_fails!(cuda(text, Some("other<int>")), Usage, "`entry` names no kernel");
    let only_template = text.lines().last().unwrap();
    assert_fails!(cuda(only_template, None), Usage, "A template is named with its arguments");
}

#[test]
fn dynamic_shared_memory_is_a_last_binding_of_the_kernels_that_use_it() {
    let text = "extern __shared__ float tile[];
        __device__ __noinline__ float first() { return tile[threadIdx.x]; }
        __global__ void direct(float *dst) { *dst = tile[1]; }
        __global__ void calling(float *dst) { *dst = first(); }
        __global__ void without(float *dst) { *dst = 0; }";
    assert_eq!(cuda(text, Some("direct")).unwrap(), ["*dst", "shared tile"]);
    assert_eq!(cuda(text, Some("calling")).unwrap(), ["*dst", "shared tile"]);
    assert_eq!(cuda(text, Some("without")).unwrap(), ["*dst"]);
}

#[test]
fn c_s_types_are_there_as_with_nvcc_unless_the_file_has_its_own() {
    let kernel = "__global__ void k(uint64_t n, float *dst) { constexpr float x = -INFINITY; }";
    assert_eq!(cuda(kernel, None).unwrap(), ["*dst", "n Unsigned64 @0"]);
    let own = "typedef unsigned long long uint64_t; __global__ void k(uint64_t n) {}";
    assert_eq!(cuda(own, None).unwrap(), ["n Unsigned64 @0"]);
}

#[test]
fn an_error_names_the_users_file_and_line() {
    let files = [
        ("k.cu", "#include \"part.cuh\"\n__global__ void k() { f<int>(); }"),
        ("part.cuh", "\n\ntemplate <class T> __device__ void f() { T x; x.y = SIZE; }"),
    ];
    let built = || reflect(&files, ARCHITECTURE, |kernel| kernel.defines = vec!["SIZE=1".into()]);
    assert_fails!(built(), Build, "part.cuh:3: error: expression must have class type");
    assert_fails!(built(), Build, "k.cu:2\n");
}

#[test]
fn a_kernel_is_not_blamed_for_what_nvrtc_or_the_gpu_lacks() {
    let launcher = "__global__ void k() {}\nvoid launch() { k<<<1, 1>>>(); }";
    assert_fails!(cuda(launcher, None), Unsupported, "has code for the host");
    assert_fails!(cuda("#include <vector>", None), Unsupported, "needs the header vector;");
    let library = "#include <cmath>\n__global__ void k(float *x) { *x = std::fabs(*x); }";
    assert_fails!(cuda(library, None), Unsupported, "needs C++'s library");
    let newer = [("k.cu", "__global__ void k() { asm volatile(\"cp.async.commit_group;\"); }")];
    assert_fails!(reflect(&newer, "sm_75", |_| {}), Unsupported, "needs another kind of GPU");
    let with =
        |option: &str| reflect(&newer, "sm_75", |kernel| kernel.options = vec![option.into()]);
    assert!(with("-arch=sm_80").is_ok());
    assert_fails!(with("-O3"), Usage, "unrecognized option -O3");
    assert_fails!(reflect(&newer, "sm_990", |_| {}), Usage, "a toolkit that knows it");
    assert_fails!(Nvrtc::load(Path::new("nowhere")), Usage, "which is not in nowhere; install");
}

#[test]
fn ptx_alone_takes_wide_integers_for_pointers_unless_it_marks_them() {
    let list =
        "(.param .u64 a, .param .f64 b, .param .align 4 .b8 c[8], .param.s16 d) .reqntid 32, 4";
    let expected = [
        "*arg0",
        "arg1 Float64 @0",
        "arg2[0] Unsigned32 @0",
        "arg2[1] Unsigned32 @4",
        "arg3 Signed16 @0",
        "[32, 4, 1]",
    ];
    assert_eq!(of_ptx(list, None).unwrap(), expected);
    let marked = "(.param .u64 a, .param .u64 .ptr .global .align 1 b)";
    assert_eq!(of_ptx(marked, None).unwrap(), ["*arg1", "arg0 Unsigned64 @0"]);
    assert_eq!(of_ptx("", None).unwrap(), [""; 0]);
    assert_fails!(of_ptx("(.param .texref t)", None), Usage, "neither a pointer nor a number");
    assert_fails!(of_ptx("(.param .b8 t[99999999999])", None), Usage, "larger than CUDA allows");
}

#[test]
fn parameters_name_those_of_ptx() {
    let list = "(.param .u64 a, .param .u64 b, .param .u64 c, .param .b8 d[8], .param .b8 e[4])";
    let declared =
        "const void *__restrict__ x, float *const y, const int64_t n, int2 at, Pair<a, b> own";
    let expected = [
        "const *x",
        "*y",
        "n Signed64 @0",
        "at.x Signed32 @0",
        "at.y Signed32 @4",
        "own[0] Unsigned32 @0",
    ];
    assert_eq!(of_ptx(list, Some(declared)).unwrap(), expected);
    assert_fails!(of_ptx(list, Some("int n")), Usage, "declares 1, and the kernel has 5");
    assert_fails!(of_ptx("(.param .u32 a)", Some("float *x")), Usage, "does not fit");
    assert_fails!(of_ptx("(.param .u32 a)", Some("n")), Usage, "needs a type and a name");
}

#[test]
fn ptx_that_is_cut_anywhere_is_read_without_a_panic() {
    let text =
        format!("{}\n.entry é(.param .b8 é[", include_str!("../../subject/kernel/scrub/scrub.ptx"));
    assert_eq!(ptx::kernels(&text)[0].dynamic_shared.as_deref(), Some("memory"));
    for (end, _) in text.char_indices() {
        assert!(ptx::kernels(&text[..end]).len() <= 1);
    }
}

#[test]
fn only_a_kernels_own_faults_are_laid_on_it() {
    // An illegal address, a misaligned one, no memory, and a memory chip's error.
    let failure = |code| Err::<(), Failure>(Error(code).into());
    assert_fails!(failure(700), Crashed, "CUDA reported");
    assert_fails!(failure(716), Crashed, "CUDA reported");
    assert_fails!(failure(2), Memory, "no memory");
    assert_fails!(failure(214), Usage, "nvidia-smi");

    let source =
        Source::load(jobs("harness/tests/fixtures/cuda/widen.toml")[0].kernel().unwrap()).unwrap();
    let refused = |error, log| Err::<(), _>(ptx::refusal(error, log, &source));
    let wrong = "ptxas application ptx input, line 7; error   : Unknown symbol 'x'";
    assert_fails!(refused(Error::INVALID_PTX, wrong), Build, "widen.ptx:7: error");
    let newer =
        "ptxas fatal   : SM version specified by .target is higher than default SM version assumed";
    assert_fails!(refused(Error::INVALID_PTX, newer), Unsupported, "another kind of GPU");
    assert_fails!(refused(Error::UNSUPPORTED_PTX_VERSION, ""), Unsupported, "a newer driver");
}
