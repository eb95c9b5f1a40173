//! The sections that time whole runs of the `qconform` binary.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use qconform_reference::Scheme;
use qconform_reports::{JobResult, Run, terminal};
use qconform_vectors::{DEFAULT_SEED, varied};

use super::measure::{measure, status_number};
use super::{Args, copying, table};

/// The variables that move our cache, Mesa's, PoCL's and NVIDIA's two.
const CACHES: [&str; 5] = [
    "QCONFORM_CACHE",
    "MESA_SHADER_CACHE_DIR",
    "POCL_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
    "CUDA_CACHE_PATH",
];
const COLUMNS: [&str; 6] =
    ["Device", "Jobs", "Elements", "Seconds", "Billions a second", "Peak MiB"];
const LATENCY_RUNS: usize = 9;
/// In the smaller model of `scale`. At its default size each is about as large as 4,096 by 4,096.
const TENSORS: u64 = 6;
const SHARE_RUNS: usize = 3;

pub(super) struct Runs<'a> {
    pub args: &'a Args,
    pub binary: PathBuf,
    pub scratch: &'a Path,
}

/// A run that passed, and what it took.
struct Timed {
    run: Run,
    seconds: f64,
    peak: Option<u64>,
}

impl Runs<'_> {
    pub fn cold(&self) -> Result<()> {
        let method = "The default profile of every dequantisation kernel, with empty caches. Memory is \
                      resident memory, summed over all processes. Budget on a software driver and two \
                      cores: 30 s and 1024 MiB.";
        table("Cold dequantisation", method, &COLUMNS);
        for backend in &self.args.backends {
            let caches = tempfile::tempdir_in(self.scratch)?;
            let mut command = self.built_in(backend);
            use_caches(command.args(["--op", "dequant"]), caches.path())?;
            self.time(&mut command)?.print();
        }
        Ok(())
    }

    pub fn warm(&self) -> Result<()> {
        let method = "The default profile of every built-in kernel, run for the second time. Budget on a \
                      software driver and two cores: 120 s and 1024 MiB.";
        table("All operations, warm", method, &COLUMNS);
        for backend in &self.args.backends {
            self.time_again(&mut self.built_in(backend))?.print();
        }
        Ok(())
    }

    pub fn together(&self) -> Result<()> {
        let method = "The default profile of every built-in kernel on all backends, run for the second \
                      time. Goal on an H100: 15 s.";
        table("All backends, warm", method, &COLUMNS);
        self.time_again(&mut self.built_in(&self.args.backends.join(",")))?.print();
        Ok(())
    }

    pub fn exhaustive(&self) -> Result<()> {
        let method = "The exhaustive profile of every dequantisation kernel, from start to exit, after a \
                      quick run has filled the caches. Launches are held to 2^25 elements, since those of \
                      2^31 run one at a time. Goal on an H100: 6.7 billion a second on vulkan and \
                      opencl, 3.3 on wgpu.";
        table("Exhaustive throughput", method, &COLUMNS);
        for (name, text) in qconform_kernels::files() {
            // Attention's manifest has a maximum of its own, and does not run here.
            let is_held = name.ends_with(".toml") && !text.contains("\nmaximum");
            let limit = if is_held { "maximum = { elements = 0x200_0000 }\n" } else { "" };
            qconform_reports::write_atomic(
                &self.scratch.join("kernels").join(name),
                format!("{limit}{text}").as_bytes(),
            )?;
        }
        let mut peers = Vec::new();
        for backend in &self.args.backends {
            let time = |profile| {
                self.time(self.built_in(backend).args([
                    "kernels",
                    "--op",
                    "dequant",
                    "--profile",
                    profile,
                ]))
            };
            time("quick")?;
            peers.push(format!("{backend} {:.0}", copying::rate()));
            time("exhaustive")?.print();
        }
        println!("\nGB/s that all cores copied just before each run: {}.", peers.join(", "));
        Ok(())
    }

    pub fn latency(&self) -> Result<()> {
        let method = format!(
            "`qconform run FILE --scheme q4_k --profile quick`, {LATENCY_RUNS} times after a first run. Goal: 1 s."
        );
        table("One kernel, quick", &method, &["Device", "First, s", "Median, s", "Slowest, s"]);
        for backend in &self.args.backends {
            let (name, source) = match backend.as_str() {
                "wgpu" => ("q4_k.wgsl", include_str!("q4_k.wgsl")),
                "vulkan" => ("q4_k.comp", include_str!("q4_k.comp")),
                _ => ("q4_k.cl", include_str!("../../../harness/tests/fixtures/right/fused.cl")),
            };
            fs::write(self.scratch.join(name), source)?;
            let mut command = self.command(Command::new(&self.binary), backend);
            command.args([name, "--scheme", "q4_k", "--profile", "quick"]);
            let first = self.time(&mut command)?;
            let seconds = (0..LATENCY_RUNS).map(|_| Ok(self.time(&mut command)?.seconds));
            let mut seconds = seconds.collect::<Result<Vec<_>>>()?;
            seconds.sort_by(f64::total_cmp);
            let (median, slowest) = (seconds[LATENCY_RUNS / 2], seconds[LATENCY_RUNS - 1]);
            println!("| {} | {:.2} | {median:.2} | {slowest:.2} |", first.devices(), first.seconds);
        }
        Ok(())
    }

    pub fn share(&self) -> Result<()> {
        let method = "The default profile, warm, held to one core so that our work and the driver's take \
                      turns. The driver's time is that of builds, transfers and launches; all the rest is \
                      ours. Goal on a software driver: under 25%.";
        let columns = ["Device", "Operations", "Seconds", "Ours, median", "Range"];
        table("Our share of the time", method, &columns);
        let core = status_number(std::process::id().into(), "Cpus_allowed_list")
            .context("this section needs Linux")?;
        for backend in &self.args.backends {
            for (ops, filter) in [("dequant", &["--op", "dequant"][..]), ("all", &[])] {
                let mut pinned = Command::new("taskset");
                pinned.args(["--cpu-list", &core.to_string()]).arg(&self.binary);
                let mut command = self.only_schemes(self.command(pinned, backend));
                self.time(command.args(filter).args(["--jobs", "1"]))?;
                let runs = (0..SHARE_RUNS).map(|_| self.time(&mut command));
                let mut runs = runs.collect::<Result<Vec<_>>>()?;
                runs.sort_by(|one, other| one.own_percent().total_cmp(&other.own_percent()));
                let [least, median, most] = [0, SHARE_RUNS / 2, SHARE_RUNS - 1].map(|n| &runs[n]);
                println!(
                    "| {} | {ops} | {:.1} | {:.1}% | {:.1}% to {:.1}% |",
                    median.devices(),
                    median.seconds,
                    median.own_percent(),
                    least.own_percent(),
                    most.own_percent(),
                );
            }
        }
        Ok(())
    }

    pub fn scale(&self) -> Result<()> {
        let scheme =
            self.args.schemes.first().copied().or(Scheme::named("q4_k")).context("no scheme")?;
        let method = format!(
            "The dequantisation kernels on a {scheme} model and on one with ten times the tensors, warm. Goal: at \
             most 11 times as long, in the same memory."
        );
        table("Ten times the elements", &method, &COLUMNS);
        let rows = (self.args.millions * 1_000_000).div_ceil(MODEL_COLUMNS * TENSORS);
        let [small, large] = ["small.gguf", "large.gguf"].map(|name| self.scratch.join(name));
        write_model(&small, scheme, rows, TENSORS)?;
        write_model(&large, scheme, rows, 10 * TENSORS)?;
        let mut ratios = Vec::new();
        for backend in &self.args.backends {
            let on = |model| {
                let mut command = self.command(Command::new(&self.binary), backend);
                command.args(["--op", "dequant", "--model"]).arg(model);
                command
            };
            let (small, large) = (self.time_again(&mut on(&small))?, self.time(&mut on(&large))?);
            small.print();
            large.print();
            ratios.push(format!("{backend} {:.1}", large.seconds / small.seconds));
        }
        println!("\nTimes as long: {}.", ratios.join(", "));
        Ok(())
    }

    /// `qconform run`, where `command` is the binary or something that starts it.
    fn command(&self, mut command: Command, backend: &str) -> Command {
        command.current_dir(self.scratch).args(["run", "--backend", backend]);
        command.args(self.args.device.iter().flat_map(|device| ["--device", device]));
        command
    }

    fn built_in(&self, backend: &str) -> Command {
        self.only_schemes(self.command(Command::new(&self.binary), backend))
    }

    fn only_schemes(&self, mut command: Command) -> Command {
        command.args(self.args.schemes.iter().flat_map(|scheme| ["--scheme", scheme.name]));
        command
    }

    /// A run that fails has done other work than one that passes, so it gives no figure.
    fn time(&self, command: &mut Command) -> Result<Timed> {
        let measured = measure(command)?;
        let said = [measured.output.stdout, measured.output.stderr].concat();
        ensure!(
            measured.output.status.success(),
            "{command:?} did not pass:\n{}",
            String::from_utf8_lossy(&said)
        );
        let run = Run::read(&self.scratch.join("qconform.out/results.json"))?;
        Ok(Timed { run, seconds: measured.seconds, peak: measured.peak })
    }

    fn time_again(&self, command: &mut Command) -> Result<Timed> {
        self.time(command)?;
        self.time(command)
    }
}

fn use_caches(command: &mut Command, folder: &Path) -> Result<()> {
    for variable in CACHES {
        let cache = folder.join(variable);
        fs::create_dir(&cache)?;
        command.env(variable, cache);
    }
    Ok(())
}

impl Timed {
    fn devices(&self) -> String {
        let names = self
            .run
            .devices
            .iter()
            .map(|device| format!("{} on {} ({})", device.backend, device.name, device.driver));
        terminal::clean(&names.collect::<Vec<_>>().join("; ")).to_string()
    }

    /// The time that was not spent in builds, transfers or launches.
    fn own_percent(&self) -> f64 {
        let in_driver = |job: &JobResult| job.timings.build + job.timings.device;
        100.0 * (1.0 - self.run.results.iter().map(in_driver).sum::<f64>() / self.seconds)
    }

    /// Prints a row of [`COLUMNS`].
    fn print(&self) {
        let elements: u64 = self.run.results.iter().map(|job| job.elements).sum();
        println!(
            "| {} | {} | {} | {:.1} | {:.2} | {} |",
            self.devices(),
            self.run.results.len(),
            terminal::grouped(elements),
            self.seconds,
            elements as f64 / self.seconds / 1e9,
            self.peak.map_or("not measured".to_owned(), |kib| (kib >> 10).to_string()),
        );
    }
}

const MODEL_COLUMNS: u64 = 4096;

/// Writes a GGUF file of one matrix.
fn write_model(path: &Path, scheme: &'static Scheme, rows: u64, tensors: u64) -> Result<()> {
    const ALIGNMENT: u64 = 32;
    let (suite, row_blocks) =
        (varied(scheme, DEFAULT_SEED), MODEL_COLUMNS / scheme.block_len as u64);
    let rows = rows.next_multiple_of(ALIGNMENT);
    let (version, keys, rank) = (3_u32, 0_u64, 2_u32);
    let mut header =
        [&b"GGUF"[..], &version.to_le_bytes(), &tensors.to_le_bytes(), &keys.to_le_bytes()]
            .concat();
    for tensor in 0..tensors {
        let (name, offset) =
            (format!("weights.{tensor}"), tensor * rows * row_blocks * scheme.block_bytes as u64);
        let record = [
            &(name.len() as u64).to_le_bytes()[..],
            name.as_bytes(),
            &rank.to_le_bytes(),
            &MODEL_COLUMNS.to_le_bytes(),
            &rows.to_le_bytes(),
            &scheme.ggml_id.to_le_bytes(),
            &offset.to_le_bytes(),
        ];
        header.extend(record.concat());
    }
    header.resize(header.len().next_multiple_of(ALIGNMENT as usize), 0);

    let rows = rows * tensors;
    let write = || {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(&header)?;
        for first in (0..rows).step_by(1024) {
            file.write_all(&suite.blocks(first * row_blocks..rows.min(first + 1024) * row_blocks))?;
        }
        file.flush()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
