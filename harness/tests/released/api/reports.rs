//! The released items of `qconform_reports`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use qconform_reports::*;

use super::traits::*;

fn signatures() {
    all_fields!(Coverage { seen: u64, total: u64, families: Vec<FamilyCoverage> });
    implements!(Coverage: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned + FromIterator<FamilyCoverage>);
    all_fields!(Device {
        backend: String,
        index: usize,
        name: String,
        kind: DeviceKind,
        driver: String,
        compiler: String,
        probes: Probes
    });
    let _: fn(&mut [Device]) = Device::distinguish;
    implements!(Device: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    plain_variants!(DeviceKind: Gpu, Cpu, Other);
    let _: fn(DeviceKind) -> &'static str = DeviceKind::name;
    implements!(DeviceKind: Auto + Debug + Clone + Copy + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    plain_variants!(Exit: Passed, Failed, NotJudged);
    let _: fn(Exit) -> u8 = Exit::code;
    implements!(ExitCode: From<Exit>);
    implements!(Exit: Auto + Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord);
    let _ = |as_recorded: bool| Expectation::Failure { as_recorded };
    let _ = |value: Expectation| match value {
        Expectation::Pass | Expectation::Failure { .. } => {}
    };
    implements!(Expectation: Auto + Debug + Clone + Copy + PartialEq + Eq);
    const _: u32 = FORMAT;
    all_fields!(FamilyCoverage { family: String, seen: u64, total: u64 });
    implements!(Coverage: FromIterator<FamilyCoverage>);
    implements!(FamilyCoverage: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(FieldLayout { name: String, offset: usize, size: usize });
    implements!(FieldLayout: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    let _ = |path: PathBuf, cause: std::io::Error| FileError::Read { path, cause };
    let _ = |path: PathBuf, cause: std::io::Error| FileError::Write { path, cause };
    let _ = |path: PathBuf, cause: String| FileError::Damaged { path, cause };
    let _ = |path: PathBuf, format: u64| FileError::Newer { path, format };
    let _ = |path: PathBuf| FileError::TooLarge { path };
    let _ = |value: FileError| match value {
        FileError::Read { .. }
        | FileError::Write { .. }
        | FileError::Damaged { .. }
        | FileError::Newer { .. }
        | FileError::TooLarge { .. } => {}
        _ => {}
    };
    implements!(FileError: Send + Sync + Unpin + Debug + std::error::Error + Display);
    all_fields!(JobResult { id: String, kernel: String, entry: String, op: String, scheme: String, backend: String, device: String, verdict: Verdict, outcome: Outcome, elements: u64, mismatches: u64, deviations: BTreeMap<String, u64>, unjudged: u64, coverage: Option<Coverage>, diagnosis: Vec<String>, path: Option<String>, source: Option<String>, inputs: Option<String>, known: Option<String>, first: Vec<Mismatch>, violations: Vec<String>, not_run: Vec<String>, notes: Vec<String>, log: String, snapshot: Option<Snapshot>, digest: Option<String>, squared_error: Option<f64>, seconds: f64, timings: Timings, replay: Option<String>, triage: Option<Triage> });
    implements!(JobResult: Auto + Debug + Clone + Default + PartialEq + Serialize + DeserializeOwned);
    let _: fn(u32, u32) -> JoinError = JoinError::Generators;
    let _: fn(String, String) -> JoinError = JoinError::Models;
    let _ = |value: JoinError| match value {
        JoinError::Nothing | JoinError::Generators(..) | JoinError::Models(..) => {}
        _ => {}
    };
    implements!(JoinError: Auto + Debug + std::error::Error + Display);
    all_fields!(Mismatch { case: String, block: u64, element: u64, tensor: Option<String>, row: Option<u64>, column: Option<u64>, expected: u32, actual: u32, is_half: bool, expected_value: String, actual_value: String, formula: String });
    implements!(Mismatch: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(Model { path: String, tensors: Vec<Tensor> });
    implements!(Model: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    plain_variants!(Outcome: Fail, UnexpectedPass, Unsupported, Known, Pass);
    const _: [Outcome; 5] = Outcome::ALL;
    let _: fn(Verdict, Expectation) -> Outcome = Outcome::of;
    let _: fn(Outcome) -> &'static str = Outcome::name;
    let _: fn(Outcome) -> bool = Outcome::fails;
    implements!(Outcome: Auto + Debug + Clone + Copy + Default + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Display);
    all_fields!(Probes { f16_subnormals: Option<bool>, f32_subnormals: Option<bool>, f16_rounding: Option<String>, f16_output_flush: Option<bool>, loop_cap: Option<u64> });
    implements!(Probes: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(Run { format: u32, version: String, generator: u32, seed: u64, profile: String, strict: bool, allow_unsupported: bool, complete: bool, planned: usize, unchanged: bool, shard: Option<Shard>, seconds: f64, notes: Vec<String>, errors: Vec<String>, devices: Vec<Device>, schemes: Vec<SchemeLayout>, model: Option<Model>, results: Vec<JobResult> });
    let _: fn(&mut Run) = Run::blame_across_devices;
    let _: fn(&Path) -> Result<Run, FileError> = Run::read;
    let _: fn(&Run, &Path) -> Result<(), FileError> = Run::write;
    let _: fn(&Run, &Path) -> Result<(), FileError> = Run::write_folder;
    let _: fn(Vec<Run>) -> Result<Run, JoinError> = Run::join;
    let _: fn(&Run) -> Exit = Run::exit;
    let _: fn(&Run) -> Vec<String> = Run::problems;
    let _: fn(&Run, Outcome) -> usize = Run::count;
    implements!(Run: Auto + Debug + Clone + PartialEq + Serialize + DeserializeOwned + Default);
    all_fields!(SchemeLayout { name: String, block_len: usize, block_bytes: usize, fields: Vec<FieldLayout> });
    implements!(SchemeLayout: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(Shard { index: usize, count: usize, plan: String });
    implements!(Shard: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(ShrunkBlock { bytes: Vec<u8>, output: String, values: Vec<StoredValue>, elements: Vec<ShrunkElement> });
    implements!(ShrunkBlock: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(ShrunkElement { expected: u32, actual: Option<u32>, wrong: bool, formula: String, depends: Vec<usize> });
    implements!(ShrunkElement: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(Snapshot { input: String, output: String });
    implements!(Snapshot: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(StoredValue { name: String, bits: Vec<BitRange> });
    implements!(StoredValue: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(Tensor { name: String, scheme: String, dims: Vec<u64>, scales: u64, subnormal: u64, non_finite: u64, covered: bool });
    implements!(Tensor: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    all_fields!(Timings { build: f64, device: f64, host: f64 });
    implements!(Timings: Auto + Debug + Clone + Copy + Default + PartialEq + Serialize + DeserializeOwned);
    all_fields!(Triage { heat: Vec<u64>, block: Option<ShrunkBlock>, wiring: Vec<Wire> });
    implements!(Triage: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    plain_variants!(Verdict: BuildFailed, Crashed, TimedOut, Flaky, Wrong, Permitted, Exact, Unsupported);
    const _: [Verdict; 8] = Verdict::ALL;
    let _: fn(Verdict) -> &'static str = Verdict::name;
    let _: fn(&str) -> Option<Verdict> = Verdict::named;
    let _: fn(Verdict) -> bool = Verdict::passes;
    let _: fn(Verdict) -> bool = Verdict::fails;
    implements!(Verdict: Auto + Debug + Clone + Copy + Default + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Display);
    all_fields!(Wire { value: String, field: String, bits: Vec<BitRange>, expected: Vec<u32>, actual: Vec<u32> });
    implements!(Wire: Auto + Debug + Clone + Default + PartialEq + Eq + Serialize + DeserializeOwned);
    let _: fn(&Run) -> String = annotations;
    let _: fn(&Run) -> String = html;
    let _: fn(&Run) -> String = junit;
    let _: fn(&Run) -> String = markdown;
    let _: fn(&Run, &str, &str) -> String = snapshot;
    let _: fn(&str) -> String = terminal::clean;
    let _: fn(&JobResult, &Path) -> String = terminal::failure;
    let _: fn(&JobResult) -> String = terminal::line;
    let _: fn(&Run) -> String = terminal::summary;
    let _: fn(&Path, &[u8]) -> Result<(), FileError> = write_atomic;
    let _: fn(BitRange) -> [u32; 2] = |range| range;
}

fn generic_signatures<'a, T, E: From<FileError>>(
    device: &Device,
    jobs: impl IntoIterator<Item = &'a JobResult>,
    number: impl Into<u128>,
    fill: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    let _: Option<(&'static str, Option<String>)> = device.facts().into_iter().next();
    let _: [String; 2] = [snapshot_of(jobs), terminal::grouped(number)];
    write_atomic_with(Path::new(""), fill)
}
