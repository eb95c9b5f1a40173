//! The reader, on the stored folder of format 1 and on damaged copies of it.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::case::{SRC, Shape};
use crate::input_error::InputError;
use crate::job::SubjectSpec;

fn stored() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/replay-1")
}

fn copy() -> TempDir {
    let copy = TempDir::new().unwrap();
    for file in fs::read_dir(stored()).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

fn open(path: &Path) -> Result<Option<crate::case::Case>, InputError> {
    let folder = Folder::open(path)?;
    folder.case(&folder.job()?)
}

/// Why the folder is refused once `old` in `file` has become `new`.
#[track_caller]
fn refusal(file: &str, old: &str, new: &str) -> String {
    let copy = copy();
    let text = fs::read_to_string(copy.path().join(file)).unwrap();
    assert!(text.contains(old), "no {old:?} in {text}");
    fs::write(copy.path().join(file), text.replacen(old, new, 1)).unwrap();
    open(copy.path()).unwrap_err().message
}

#[test]
fn a_folder_of_format_1_still_opens() {
    let case = open(&stored()).unwrap().unwrap();
    let mut shape = Shape::matrix(1, 1);
    shape.slack_mut(SRC).offset = 1;
    assert_eq!(case.shape, shape);
    assert_eq!(case.blocks.len(), 18);
}

#[test]
fn a_bad_folder_is_refused_with_its_cause() {
    let cases = [
        (RECORD, "\"format\": 1", "\"format\": 2", "this release reads up to 1"),
        (RECORD, "\"scheme\": \"q4_0\"", "\"scheme\": \"q9\"", "`q9` is no scheme"),
        (RECORD, "\"extents\": [\n      1", "\"extents\": [\n      0", "extents must be from 1"),
        (RECORD, "\"extents\": [\n      1", "\"extents\": [\n      4000000000", "span at most"),
        (
            RECORD,
            "\"extents\": [\n      1",
            "\"extents\": [\n      2",
            "it has 18 bytes, and the case needs 36",
        ),
        (MANIFEST, "\"kernel.wgsl\"", "\"../kernel.wgsl\"", "not a file beside it"),
        (MANIFEST, "format = 1", "include = [\"..\"]", "has the key `include`"),
        (MANIFEST, "format = 1", "exec = \"true\"", "has the key `exec`"),
        (
            "kernel.wgsl",
            "@compute",
            "#include \"../other.wgsl\"\n@compute",
            "includes another file",
        ),
        (
            "kernel.wgsl",
            "@compute",
            " # /**/ inc\\\nlude <other.wgsl>\n@compute",
            "includes another file",
        ),
    ];
    for (file, old, new, cause) in cases {
        let message = refusal(file, old, new);
        assert!(message.contains(cause), "{new}: {message}");
    }
}

#[cfg(unix)]
#[test]
fn no_file_may_be_a_link() {
    for file in [RECORD, MANIFEST, BLOCKS, "kernel.wgsl"] {
        let copy = copy();
        fs::remove_file(copy.path().join(file)).unwrap();
        std::os::unix::fs::symlink(stored().join(file), copy.path().join(file)).unwrap();
        assert!(open(copy.path()).unwrap_err().message.contains("symbolic link"), "{file}");
    }
}

#[test]
fn a_folder_saved_on_windows_reads_the_same() {
    let copy = copy();
    for file in [RECORD, MANIFEST, "kernel.wgsl"].map(|file| copy.path().join(file)) {
        let text = fs::read_to_string(&file).unwrap().replace('\n', "\r\n");
        fs::write(file, format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(open(copy.path()).unwrap(), open(&stored()).unwrap());
}

#[test]
fn every_built_in_job_survives_being_written_as_a_manifest() {
    let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernels");
    let right = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/right");
    let load = |path: &Path| crate::manifest::load(path, &Default::default()).unwrap();
    // A job as JSON, without the places in files, which do differ.
    fn bare(value: &mut serde_json::Value) {
        match value {
            serde_json::Value::Object(keys) => {
                keys.retain(|key, _| {
                    !["place", "path", "include", "known"].contains(&key.as_str())
                });
                keys.values_mut().for_each(bare);
            }
            serde_json::Value::Array(items) => items.iter_mut().for_each(bare),
            _ => {}
        }
    }
    let scratch = TempDir::new().unwrap();
    for job in
        [kernels.join("opencl"), kernels.join("glsl"), right].iter().flat_map(|path| load(path))
    {
        let SubjectSpec::Kernel(kernel) = &job.subject else { panic!("{} is no kernel", job.id) };
        let file = format!("kernel.{}", kernel.path.extension().unwrap().display());
        let names: Vec<_> = job.call.iter().flat_map(|call| call.set.keys().cloned()).collect();
        fs::write(scratch.path().join(&file), names.join(" ")).unwrap();
        fs::write(
            scratch.path().join(MANIFEST),
            crate::manifest::write(&job, std::slice::from_ref(&file)),
        )
        .unwrap();
        let mut both =
            serde_json::to_value([&job, &load(&scratch.path().join(MANIFEST))[0]]).unwrap();
        bare(&mut both);
        assert_eq!(both[0], both[1]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_folder_is_refused_or_whole(
        file in prop::sample::select(vec![RECORD, MANIFEST, BLOCKS]),
        at: prop::sample::Index,
        cut in 0..12_usize,
        patch in "[0-9\"\\[\\]{},=a-z-]{0,6}",
    ) {
        let copy = copy();
        let mut bytes = fs::read(copy.path().join(file)).unwrap();
        let at = at.index(bytes.len());
        bytes.splice(at..bytes.len().min(at + cut), patch.bytes());
        fs::write(copy.path().join(file), bytes).unwrap();
        match open(copy.path()) {
            Ok(Some(case)) => prop_assert_eq!(case.blocks.len(), 18 * case.shape.blocks()),
            Ok(None) => {}
            Err(error) => prop_assert!(error.to_string().contains(copy.path().to_str().unwrap()), "{}", error),
        }
    }
}
