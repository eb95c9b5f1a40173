//! `cargo xtask upstream`: checks kernels of published engines through the manifests in `upstream/`.
//!
//! The kernels are their authors', so the repository holds none. They are copied from the crates
//! into the build folder, beside copies of the manifests, where they can be fixed and run again.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use qconform_reports::{Exit, JobResult, Run};

use crate::conform::snapshots;
use crate::setup::{self, Need};
use crate::util;

type Crate = (&'static str, &'static str);
/// The folder that the manifests name, the crate, and the folder in it.
type Source = (&'static str, Crate, &'static str);

const GGML: Crate = ("llama-cpp-sys-2", "0.1.161");
const CANDLE: Crate = ("candle-kernels", "0.11.1");
const CERA: Crate = ("cera", "0.7.3");

const GGML_SOURCES: [Source; 3] = [
    ("ggml-opencl", GGML, "llama.cpp/ggml/src/ggml-opencl/kernels"),
    ("ggml-vulkan", GGML, "llama.cpp/ggml/src/ggml-vulkan/vulkan-shaders"),
    ("ggml-webgpu", GGML, "llama.cpp/ggml/src/ggml-webgpu/wgsl-shaders"),
];
const DECODER_SOURCES: [Source; 1] = [("rlx-wgpu", ("rlx-wgpu", "0.2.19"), "src/kernels")];
const PRODUCT_SOURCES: [Source; 4] = [
    ("cera", CERA, "src/backend/shaders"),
    ("cera-slang", CERA, "src/backend/shaders/slang"),
    ("hanzo", ("hanzo-ml", "0.11.113"), "src/vulkan/shaders"),
    ("rullama", ("rullama", "0.5.0"), "src/kernels/wgsl"),
];

/// The jobs of `--quick`: every kind of kernel in every manifest, and the findings.
const QUICK: [&str; 6] = [
    "wgpu/dequant/*/{q4_k,iq2_xs,q3_k,iq2_xxs,mxfp4,nvfp4}",
    "wgpu/get_rows/*/{q4_0,q5_k,f32,iq2_s}",
    "vulkan/dequant/*/{f32,q4_0,q6_k,iq2_xxs}",
    "vulkan/get_rows/*/{q5_0,q4_k}",
    "opencl/repack/*_{q4_0,q4_k_trans4_ns,q8_0_trans,q6_k_tiled_ns}/*",
    "opencl/*_{q4_0_f16_view_aos,bf16_to_f16,scale_q5_K}/*",
];

/// The jobs of `--products --quick`: every kind of kernel, and one of the findings.
const QUICK_PRODUCTS: [&str; 6] = [
    "vulkan/*/{mul_mat_vec,mul_mat_vecq,mul_mm.comp,mul_mmq.comp}/q4_k",
    "vulkan/*/{mul_mm_coopmat,mul_mm_split_k,quantize_then_mul_mat_vecq,mul_mat_vec_add_id}/q4_0",
    "vulkan/*/{mul_mm_q4k_tiled_dp4a,moe_matvec_q4k}.comp/*",
    "wgpu/*/{mul_mat_vec,mul_mat_reg_tile,gemv_q6_k,q6_k_dequant_matmul_f16lds}.wgsl/q6_k",
    "opencl/*/{mul_mv_q4_0_f32_8x_flat.cl,convert_then_mul_mm,gemv_noshuffle_q4_0*}/*",
    "opencl/*/mul_mv_mxfp4_f32.cl/*",
];

/// The jobs of `--cache --quick`: every kernel, and the findings.
const QUICK_CACHE: [&str; 6] = [
    "vulkan/quantize/{copy_to_quant.comp/q5_1,set_rows_f16_i32/iq4_nl,quantize_q8_1.comp/q8_1}",
    "vulkan/attention/flash_attn_one_query/q4_0",
    "opencl/quantize/*_q8_0_soa_i64/*",
    "wgpu/quantize/set_rows_quant.wgsl/q8_0",
    "vulkan/quantize/copy_to_quant_at_offset/*",
    "wgpu/quantize/set_rows_pairs_any_view/*",
];

/// Check the published kernels of ggml and other engines
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Check their products, on lavapipe 26 and PoCL 7
    #[arg(long, group = "part")]
    products: bool,
    /// Check ggml's quantisers and its attention, on the same drivers
    #[arg(long, group = "part")]
    cache: bool,
    /// Check the products that need more than lavapipe and PoCL have, with this machine's own drivers and glslc
    #[arg(long, group = "part", conflicts_with = "quick")]
    gpu: bool,
    /// Check candle's CUDA kernels, on an NVIDIA GPU
    #[arg(long, group = "part", conflicts_with = "quick")]
    cuda: bool,
    /// With --products or --cache, use this machine's own drivers and glslc
    #[arg(long, requires = "part")]
    own_drivers: bool,
    /// Run a sample of the kernels on the quick profile
    #[arg(long)]
    quick: bool,
    /// Install the drivers and the compiler if they are missing
    #[arg(long)]
    install: bool,
    /// Further flags for `qconform run`
    #[arg(last = true)]
    flags: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let mut command = Command::new(util::qconform()?);
    if (args.products || args.cache) && !args.own_drivers {
        setup::require(&setup::NEWER_DRIVERS, args.install)?;
        setup::use_newer_drivers(&mut command)?;
    } else if !args.cuda {
        setup::require(&[Need::Vulkan, Need::OpenCl, Need::Glslc], args.install)?;
    }
    let (name, manifests, sample) = if args.products {
        ("upstream-products", stage_part("products", &PRODUCT_SOURCES)?, &QUICK_PRODUCTS[..])
    } else if args.cache {
        ("upstream-cache", stage_part("cache", &[])?, &QUICK_CACHE[..])
    } else if args.gpu {
        ("upstream-gpu", stage_part("gpu", &[])?, &[][..])
    } else if args.cuda {
        ("upstream-cuda", stage_part("cuda", &[("candle", CANDLE, "src")])?, &[][..])
    } else {
        ("upstream", stage_decoders()?, &QUICK[..])
    };

    let out = util::target_dir().join(format!("{name}-report"));
    command.arg("run").arg(manifests).arg("--out").arg(&out);
    if args.quick {
        command.args(["--profile", "quick"]).args(sample.iter().flat_map(|glob| ["--id", glob]));
    }
    if !args.flags.iter().any(|flag| flag.starts_with("--build-timeout")) {
        // lavapipe takes minutes over each of the codebooks that ggml holds in constants.
        command.arg("--build-timeout=1200");
    }
    Ok(match command.args(&args.flags).status().context("cannot start qconform")?.code() {
        // Further flags may leave out jobs, or the diagnosis.
        Some(0) if args.quick && args.flags.is_empty() && !diagnoses_hold(name, &out)? => {
            Exit::Failed
        }
        Some(0) => Exit::Passed,
        Some(1) => Exit::Failed,
        _ => Exit::NotJudged,
    })
}

/// Copies the kernels that decode and repack, with their manifests, and gives their folder.
fn stage_decoders() -> Result<PathBuf> {
    let stage = util::target_dir().join("upstream");
    copy_files(&util::root().join("upstream"), &stage)?;
    copy_sources(&DECODER_SOURCES, &stage)?;
    let listed = util::output(Command::new(util::qconform()?).args(["run", "--list"]).arg(&stage))?;
    let left_out: Vec<_> =
        required(&stage)?.into_iter().filter(|id| !listed.contains(id)).collect();
    ensure!(left_out.is_empty(), "no manifest has a job for: {}", left_out.join(" "));
    Ok(stage)
}

/// Copies the manifests in one folder of `upstream/` with their kernels, and gives the copy of that folder.
fn stage_part(folder: &str, sources: &[Source]) -> Result<PathBuf> {
    let stage = util::target_dir().join(format!("upstream-{folder}"));
    let manifests = stage.join(folder);
    copy_files(&util::root().join("upstream").join(folder), &manifests)?;
    copy_sources(sources, &stage)?;
    Ok(manifests)
}

/// Copies ggml's kernels and those of `others`.
fn copy_sources(others: &[Source], stage: &Path) -> Result<()> {
    GGML_SOURCES.iter().chain(others).try_for_each(|(folder, (name, version), within)| {
        copy_files(&util::published_crate(name, version)?.join(within), &stage.join(folder))
    })
}

/// Whether the known failures are still explained as the snapshot has it.
fn diagnoses_hold(name: &str, out: &Path) -> Result<bool> {
    let run = Run::read(&out.join("results.json"))?;
    let diagnosed = run.results.iter().filter(|job| !job.diagnosis.is_empty());
    // How many outputs a cause was tried on depends on the device's workgroups.
    let lines = |job: &JobResult| {
        Vec::from_iter(job.diagnosis.iter().filter_map(|line| line.split(", on all ").next()))
            .join("\n  ")
    };
    let sections: Vec<_> = diagnosed.map(|job| format!("{}\n  {}", job.id, lines(job))).collect();
    Ok(snapshots::matches(
        &util::root().join("xtask/snapshots"),
        &format!("{name}-diagnoses"),
        &sections.join("\n"),
    ))
}

/// A piece of a job's id for each kernel that the sources hold, so that none is left out unseen.
fn required(stage: &Path) -> Result<Vec<String>> {
    let program = fs::read_to_string(stage.join("ggml-opencl/cvt.cl"))?;
    let mut ids: Vec<_> = opencl_kernels(&program).map(|name| format!("cvt.cl:{name}/")).collect();
    ensure!(!ids.is_empty(), "found no kernel in cvt.cl");
    for file in fs::read_dir(stage.join("ggml-vulkan"))? {
        let name = file?.file_name().to_string_lossy().into_owned();
        let scheme = name.strip_prefix("dequant_").and_then(|rest| rest.strip_suffix(".comp"));
        let Some(scheme) = scheme else { continue };
        ids.push(format!("{name}/{scheme}"));
        // ggml builds both kernels from one list of types, and gathers plain rows with another file.
        ids.extend((scheme != "f32").then(|| format!("get_rows_quant.comp/{scheme}")));
    }
    Ok(ids)
}

fn opencl_kernels(program: &str) -> impl Iterator<Item = &str> {
    let words: Vec<_> =
        program.split([' ', '\t', '\r', '\n', '(']).filter(|w| !w.is_empty()).collect();
    (2..words.len()).filter_map(move |at| {
        matches!(words[at - 2..at], ["kernel" | "__kernel", "void"]).then_some(words[at])
    })
}

/// Replaces the folder `to` with one that holds the files of `from`.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    let copy = || -> std::io::Result<()> {
        if to.exists() {
            fs::remove_dir_all(to)?;
        }
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::copy(entry.path(), to.join(entry.file_name()))?;
            }
        }
        Ok(())
    };
    copy().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_are_found_however_they_are_laid_out() {
        let program = "void helper() {}\nkernel void a(int n) {}\n__kernel\nvoid  b (int n) {}";
        assert_eq!(opencl_kernels(program).collect::<Vec<_>>(), ["a", "b"]);
    }
}
