//! Reads a replay folder, which may come from anyone, and uses nothing outside it.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use qconform_reference::Scheme;
use qconform_vectors::Profile;
use serde::Deserialize;

use super::record::{FORMAT, Record};
use super::{BLOCKS, MANIFEST, RECORD, input_file};
use crate::case::{Case, Holds};
use crate::input_error::InputError;
use crate::job::Job;
use crate::source::{self, Language};
use crate::{file, manifest};

const MAX_RECORD_BYTES: u64 = 1 << 20;
/// A larger launch is saved without its case.
pub(super) const MAX_INPUT_BYTES: u64 = 128 << 20;
/// How compiler options that name no file start.
#[rustfmt::skip]
const HARMLESS_OPTIONS: [&str; 29] = [
    "-cl-", "-D", "-O", "-W", "-w", "-g", "-std=", "--target-env=", "--target-spv=",
    // NVRTC has two spellings of each.
    "--std=", "-arch=", "--gpu-architecture=", "-use_fast_math", "--use_fast_math", "-ftz=", "--ftz=",
    "-fmad=", "--fmad=", "-prec-", "--prec-", "-maxrregcount=", "--maxrregcount=", "-lineinfo",
    "--generate-line-info", "-default-device", "--device-as-default-execution-space",
    "-diag-suppress=", "--diag-suppress=", "-G",
];

/// A replay folder whose record has been read.
pub(crate) struct Folder {
    path: PathBuf,
    pub record: Record,
    pub scheme: &'static Scheme,
    pub profile: Profile,
    pub seed: u64,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }

        let file = path.join(RECORD);
        let json = read(&file, MAX_RECORD_BYTES).map_err(|error| {
            error.help("name a folder such as qconform.out/failures/JOB/DEVICE")
        })?;
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
        let Head { format } =
            serde_json::from_slice(json).map_err(|cause| damaged(&file, cause))?;
        if format > FORMAT {
            let message = format!(
                "{} has format {format}, and this release reads up to {FORMAT}",
                file.display()
            );
            return Err(InputError::new(message, None).help("install a newer qconform"));
        }
        let record: Record = serde_json::from_slice(json).map_err(|cause| damaged(&file, cause))?;
        let unknown = |what, name: &str| damaged(&file, format!("`{name}` is no {what}"));
        Ok(Self {
            path: path.to_owned(),
            scheme: Scheme::named(&record.scheme)
                .ok_or_else(|| unknown("scheme", &record.scheme))?,
            profile: record.profile.parse().map_err(|_| unknown("profile", &record.profile))?,
            seed: record.seed.parse().map_err(|_| unknown("seed", &record.seed))?,
            record,
        })
    }

    /// Whether the failure came and went.
    pub fn is_unsteady(&self) -> bool {
        self.record.verdict == qconform_reports::Verdict::Flaky.to_string()
    }

    /// The job of the folder's manifest. It is always a kernel of the folder, never a program.
    pub fn job(&self) -> Result<Job, InputError> {
        let file = self.path.join(MANIFEST);
        let text = String::from_utf8_lossy(&read(&file, MAX_RECORD_BYTES)?).into_owned();
        let keys: toml::Table =
            text.trim_start_matches('\u{feff}').parse().map_err(|cause| damaged(&file, cause))?;
        let outside = |what: &dyn Display| {
            InputError::new(
                format!("{} {what}; a replay folder must stand alone", file.display()),
                None,
            )
        };
        let steps = keys.get("step").and_then(toml::Value::as_array).into_iter().flatten();
        for keys in steps.filter_map(toml::Value::as_table).chain([&keys]) {
            let foreign =
                ["exec", "library", "ggml", "serve", "python", "include", "variant", "known"];
            if let Some(key) = foreign.iter().find(|key| keys.contains_key(**key)) {
                return Err(outside(&format!("has the key `{key}`")));
            }
            // Without one, it has steps or is refused as any such manifest is.
            let Some(name) = keys.get("kernel").and_then(toml::Value::as_str) else { continue };
            if name.contains(['/', '\\', ':', '{']) {
                return Err(outside(&format!(
                    "names the kernel `{name}`, which is not a file beside it"
                )));
            }
            check_alone(&self.path.join(name))?;
        }
        let jobs = manifest::load(&file, &manifest::Options::default())?;
        let Ok([job]) = <[Job; 1]>::try_from(jobs) else {
            return Err(damaged(&file, "it must describe one job"));
        };
        if job.scheme != self.scheme {
            return Err(damaged(
                &file,
                format!("its scheme is {}, and that of {RECORD} is {}", job.scheme, self.scheme),
            ));
        }
        for kernel in job.kernels() {
            // OpenCL takes options and macros as one line, which it splits at spaces.
            let mut words = kernel.options.iter().flat_map(|option| option.split_whitespace());
            let mut tails =
                kernel.defines.iter().flat_map(|define| define.split_whitespace().skip(1));
            let is_harmless = |word: &str| {
                HARMLESS_OPTIONS.iter().any(|start| word.starts_with(start))
                    && !word.contains([',', '/', '\\'])
            };
            let is_option = |word: &&str| {
                word.starts_with('@')
                    || word
                        .strip_prefix('-')
                        .is_some_and(|rest| rest.starts_with(['-', 'i', 'I', 'X']))
            };
            if let Some(word) =
                words.find(|word| !is_harmless(word)).or_else(|| tails.find(is_option))
            {
                return Err(outside(&format!(
                    "has the compiler option `{word}`, which could name a file"
                )));
            }
        }
        Ok(Job { place: None, ..job })
    }

    /// The saved case, for a job; `None` if the whole job is to be run.
    pub fn case(&self, job: &Job) -> Result<Option<Case>, InputError> {
        let op = job.checked_op();
        let Some(case) = &self.record.case else { return Ok(None) };
        let shape = case.shape(op).map_err(|cause| damaged(&self.path.join(RECORD), cause))?;
        let input = |name: &str, bytes: usize| {
            let file = self.path.join(name);
            match if bytes == 0 { 0 } else { size(&file)? } {
                0 if bytes == 0 => Ok(Vec::new()),
                found if found == bytes as u64 => read(&file, MAX_INPUT_BYTES),
                found => {
                    Err(damaged(&file, format!("it has {found} bytes, and the case needs {bytes}")))
                }
            }
        };
        let arithmetic = case.arithmetic.as_deref().map_or(Ok(Default::default()), str::parse);
        let arithmetic =
            arithmetic.map_err(|cause: String| damaged(&self.path.join(RECORD), cause))?;
        let blocks = input(BLOCKS, shape.blocks() * self.scheme.block_bytes)?;
        let mut case = Case { blocks, exactness: case.exactness, arithmetic, ..Case::empty(shape) };
        let optional = job.optional_inputs().into_iter().filter_map(|operand| op.spec(operand));
        for spec in op.other_inputs().chain(optional) {
            let (name, cols) = (input_file(spec.operand), shape.row_blocks * self.scheme.block_len);
            let bytes = input(&name, spec.words(&shape, cols, job.values) * size_of::<u32>())?;
            let words: Vec<_> =
                bytes.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();
            let problem = words.iter().find_map(|&word| match spec.holds.bound(&shape) {
                Some(bound) => (word as usize >= bound)
                    .then(|| format!("there is no row {}", word.cast_signed())),
                _ if spec.holds == Holds::Values => None,
                _ if spec.holds == Holds::Mask && f32::from_bits(word) == f32::NEG_INFINITY => None,
                _ => (!f32::from_bits(word).is_finite())
                    .then(|| "it holds an infinity or a NaN".to_owned()),
            });
            problem.map_or(Ok(()), |problem| Err(damaged(&self.path.join(name), problem)))?;
            case.set(spec.operand, words);
        }
        Ok(Some(case))
    }
}

/// Refuses a kernel that is not the folder's own, or that includes another file.
fn check_alone(kernel: &Path) -> Result<(), InputError> {
    size(kernel)?;
    if Language::of(kernel) == Some(Language::Spirv) {
        return Ok(());
    }
    let text = file::read_text(kernel).map_err(|cause| damaged(kernel, cause))?;
    let Some(line) = source::first_inclusion(&text, Language::of(kernel)) else { return Ok(()) };
    let message = format!(
        "{}:{line} includes another file; a replay folder must stand alone",
        kernel.display()
    );
    Err(InputError::new(message, None))
}

/// The size of a file that is the folder's own.
fn size(file: &Path) -> Result<u64, InputError> {
    let metadata = file.symlink_metadata().map_err(|cause| unreadable(file, cause))?;
    if metadata.is_symlink() {
        return Err(unreadable(
            file,
            "it is a symbolic link, and a replay folder must stand alone",
        ));
    }
    if !metadata.is_file() {
        return Err(unreadable(file, "it is not a regular file"));
    }
    Ok(metadata.len())
}

fn read(file: &Path, most: u64) -> Result<Vec<u8>, InputError> {
    if size(file)? > most {
        return Err(unreadable(file, format!("it is larger than {} MiB", most >> 20)));
    }
    fs::read(file).map_err(|cause| unreadable(file, cause))
}

fn unreadable(file: &Path, cause: impl Display) -> InputError {
    InputError::new(format!("cannot read {}: {cause}", file.display()), None)
}

fn damaged(file: &Path, cause: impl Display) -> InputError {
    InputError::new(format!("{} is damaged: {cause}", file.display()), None)
}
