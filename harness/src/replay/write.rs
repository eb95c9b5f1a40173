//! Saves a failure as a folder below the staging folder.

use std::path::Path;
use std::{fs, io};

use qconform_reports::internal::JobRecord;
use qconform_reports::{Device, Mismatch};

use super::read::MAX_INPUT_BYTES;
use super::record::{self, FORMAT, Record};
use super::{BLOCKS, MANIFEST, RECORD, REPRODUCER, input_file, readme};
use crate::case::Case;
use crate::check::Settings;
use crate::job::{Job, SubjectSpec};
use crate::manifest;
use crate::op::Difference;
use crate::source::{Code, Kernel, Source};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison};

/// Buffers above this size are left out, and outputs are cut to it.
const MAX_BYTES: usize = 1 << 20;
/// Launches in which a flaky case gets the chance to fail.
const TRIES: usize = 8;
const SHOWN_OUTPUTS: usize = 8;
/// The longest part of a folder's name.
const NAME_BYTES: usize = 80;

/// A folder in the making.
struct Draft {
    record: Record,
    files: Vec<(String, Vec<u8>)>,
    /// What goes wrong in the saved case.
    wrong: Vec<Mismatch>,
    violations: Vec<String>,
}

/// Saves one case, with what the kernel makes of it, and names the folder in `result`.
pub(crate) fn save_case(
    job: &Job,
    subject: &BuiltSubject<'_>,
    case: &Case,
    device: &Device,
    settings: &Settings,
    result: &mut JobRecord,
) {
    let keys = subject.code.used_keys();
    let used = |name: &str| keys.iter().any(|key| key == name);
    let Some(mut draft) = Draft::of(job, &used, device, settings, result) else { return };
    // Without its launch, the folder still runs the whole job.
    let fits = case.blocks.len() as u64 <= MAX_INPUT_BYTES;
    if fits && draft.add_case(subject, case, &result.entry).is_ok() || settings.model.is_none() {
        draft.write(&settings.out, result);
    }
}

/// Saves a case whose launch would end the worker.
pub(crate) fn save_unlaunched(
    job: &Job,
    subject: &BuiltSubject<'_>,
    case: &Case,
    device: &Device,
    settings: &Settings,
    result: &mut JobRecord,
) {
    if let Some(mut draft) = Draft::of(job, &|_| true, device, settings, result)
        && draft.add_inputs(subject, case, &[]).is_ok()
    {
        draft.write(&settings.out, result);
    }
}

/// Saves a job that has no failing case to show, as after a crash or a hang.
pub(crate) fn save_job(job: &Job, device: &Device, settings: &Settings, result: &mut JobRecord) {
    // A model's weights are not ours to hand on, and generated blocks may not fail.
    if settings.model.is_none()
        && let Some(draft) = Draft::of(job, &|_| true, device, settings, result)
    {
        draft.write(&settings.out, result);
    }
}

impl Draft {
    /// `None` if the kernel's source can no longer be read.
    fn of(
        job: &Job,
        used: &dyn Fn(&str) -> bool,
        device: &Device,
        settings: &Settings,
        result: &JobRecord,
    ) -> Option<Self> {
        let (mut files, mut command) = (Vec::new(), Vec::new());
        match &job.subject {
            SubjectSpec::Kernel(_) => {
                let (mut saved, mut names) = (job.clone(), Vec::new());
                let mut calls =
                    saved.earlier.iter_mut().map(|step| &mut step.call).chain(&mut saved.call);
                for (number, kernel) in (1..).zip(job.kernels()) {
                    let stem = if job.earlier.is_empty() {
                        "kernel".to_owned()
                    } else {
                        format!("step-{number}")
                    };
                    let name = format!(
                        "{stem}.{}",
                        kernel.path.extension()?.to_ascii_lowercase().display()
                    );
                    let code = Source::load(kernel).ok()?.code;
                    if let Some(call) = calls.next() {
                        call.set.retain(|key, _| used(key) && is_spelt(key, kernel, &code));
                    }
                    names.push(name.clone());
                    files.push((name, code.bytes().to_vec()));
                }
                files.push((MANIFEST.to_owned(), manifest::write(&saved, &names).into_bytes()));
            }
            SubjectSpec::Exec { program, args } => {
                command = [vec![program.display().to_string()], args.clone()].concat()
            }
            SubjectSpec::Engine(engine) => {
                let variables = engine.env.iter().map(|(name, value)| format!("{name}={value}"));
                command = variables.chain([engine.folder.display().to_string()]).collect();
            }
            SubjectSpec::Served(served) => {
                let variables = served.env.iter().map(|(name, value)| format!("{name}={value}"));
                command = variables.chain(served.words()).collect();
            }
            SubjectSpec::Library { path, symbol } => {
                command = vec![path.display().to_string(), symbol.clone()]
            }
        }
        let Device { name, driver, compiler, .. } = device.clone();
        let record = Record {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            id: job.id.clone(),
            scheme: job.scheme.name.to_owned(),
            backend: job.kind().name().to_owned(),
            op: job.engine().map(|_| job.op.name().to_owned()),
            form: job
                .engine()
                .map(|_| job.engine_form().name.to_owned())
                .filter(|name| !name.is_empty()),
            v_scheme: job
                .engine()
                .filter(|_| job.values != job.scheme)
                .map(|_| job.values.name.to_owned()),
            arithmetic: job.engine().and(job.arithmetic).map(|limit| limit.to_string()),
            settings: manifest::served::settings(job),
            command,
            verdict: result.verdict.to_string(),
            diagnosis: result.diagnosis.clone(),
            device: record::Device { name, driver, compiler },
            strict: settings.strict,
            profile: settings.profile.name().to_owned(),
            seed: settings.seed.to_string(),
            case: None,
            launch: None,
        };
        Some(Self { record, files, wrong: Vec::new(), violations: Vec::new() })
    }

    fn add_inputs(
        &mut self,
        subject: &BuiltSubject<'_>,
        case: &Case,
        wrong: &[Difference],
    ) -> Result<(), Stop> {
        let reproducer =
            subject.code.reproducer(subject, &subject.layout(&case.shape)?, case, wrong);
        self.files.extend(reproducer.map(|text| (REPRODUCER.to_owned(), text.into_bytes())));
        self.files.push((BLOCKS.to_owned(), case.blocks.clone()));
        self.files.extend(
            case.inputs.keys().map(|&operand| (input_file(operand), case.get(operand).to_vec())),
        );
        self.record.case = Some(record::Case::of(case));
        Ok(())
    }

    fn add_case(
        &mut self,
        subject: &BuiltSubject<'_>,
        case: &Case,
        entry: &str,
    ) -> Result<(), Stop> {
        let mut lane = subject.code.lane()?;
        let (mut poison, mut actual, mut wrong) = (Poison::Nan, Vec::new(), Vec::new());
        for turn in 0..TRIES {
            poison = [Poison::Nan, Poison::Complement][turn % 2];
            let seen = subject.run(&mut *lane, case, poison)?;
            self.violations = seen.strays.iter().map(ToString::to_string).collect();
            (wrong, actual) = (subject.mismatches(case, &seen.output), seen.output.into_owned());
            if !(wrong.is_empty() && self.violations.is_empty()) {
                break;
            }
        }
        wrong.truncate(SHOWN_OUTPUTS);
        self.wrong = wrong.iter().map(|one| subject.describe(case, one)).collect();
        self.add_inputs(subject, case, &wrong)?;
        let width = subject.output_type().map_or(1, |kind| kind.bytes());
        let expected = subject.corrected(case, &actual, |_| true);
        let outputs_from =
            wrong.first().map_or(0, |first| first.index * width / MAX_BYTES * MAX_BYTES);
        let window = outputs_from..actual.len().min(outputs_from + MAX_BYTES);

        let layout = subject.layout(&case.shape)?;
        let mut buffers = Vec::new();
        for (index, buffer) in subject.buffers(&layout, case, poison).iter().enumerate() {
            let regions = layout.regions.iter().filter(|region| region.buffer == index);
            let holds: Vec<_> = regions
                .map(|region| (region.item.label(subject.scheme), region.view.offset))
                .collect();
            let bytes = layout.sizes[index];
            let file =
                (!holds.is_empty() && bytes <= MAX_BYTES).then(|| format!("buffer-{index}.bin"));
            self.files.extend(file.clone().map(|name| (name, buffer.image())));
            buffers.push(record::Buffer { bytes, holds: holds.into_iter().collect(), file });
        }
        let outputs = [("expected.bin", &expected), ("actual.bin", &actual)];
        self.files
            .extend(outputs.map(|(name, bytes)| (name.to_owned(), bytes[window.clone()].to_vec())));
        let scalars = subject.code.named_scalars(&layout).into_iter();
        self.record.launch = Some(record::Launch {
            entry: entry.to_owned(),
            threads: layout.dispatch.threads,
            local: layout.dispatch.local,
            scalars: scalars.map(|(name, bits)| (name, format!("{bits:#x}"))).collect(),
            buffers,
            outputs_from,
        });
        Ok(())
    }

    /// A folder that cannot be written costs the replay, and never the verdict.
    fn write(mut self, staging: &Path, result: &mut JobRecord) {
        let text = readme::text(&self.record, &self.wrong, &self.violations, &result.log);
        self.files.push(("README.md".to_owned(), text.into_bytes()));
        let stem = Path::new(&result.kernel).file_stem().unwrap_or_default().to_string_lossy();
        // Names that differ only in what `slug` drops get a number, here and again in `--out`.
        let job = slug(&format!("{stem}-{}", result.scheme));
        let device = slug(&format!(
            "{}-{}",
            result.backend,
            result.device.split('(').next().unwrap_or_default()
        ));
        let written = (|| -> io::Result<String> {
            let parent = staging.join("failures").join(&job);
            fs::create_dir_all(&parent)?;
            let mut name = device.clone();
            for count in 2.. {
                match fs::create_dir(parent.join(&name)) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                        name = format!("{device}-{count}")
                    }
                    created => {
                        created?;
                        break;
                    }
                }
            }
            fs::write(
                parent.join(&name).join(RECORD),
                serde_json::to_string_pretty(&self.record)? + "\n",
            )?;
            self.files
                .iter()
                .try_for_each(|(file, bytes)| fs::write(parent.join(&name).join(file), bytes))?;
            Ok(format!("failures/{job}/{name}"))
        })();
        match written {
            Ok(folder) => result.replay = Some(folder),
            Err(cause) => {
                result.notes.push(format!("the failure could not be saved for replay: {cause}"))
            }
        }
    }
}

/// Whether a key of `set` occurs in a kernel. A manifest may not set a name that does not.
fn is_spelt(key: &str, kernel: &Kernel, code: &Code) -> bool {
    let Code::Text(text) = code else { return true };
    let word = crate::source::leading_name(key);
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    text.contains("##")
        || kernel.language.may_invent(word)
        || words.any(|found| found == word)
        || kernel.defines.iter().any(|define| define.contains(word))
}

/// A folder name that is safe on every system, and needs no quotes in a shell.
fn slug(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug[slug.len().saturating_sub(NAME_BYTES)..].trim_start_matches('-').to_owned()
}
