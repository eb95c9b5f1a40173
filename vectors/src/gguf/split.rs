//! Finds the parts of a split model, and checks that they belong together.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::header::{self, Header, MAX_TENSORS};
use super::{GgufError, Problem, Tensor, layout};

/// The tensors of the model that `path` is, or is a part of.
pub(super) fn tensors(path: &Path) -> Result<Vec<Tensor>, GgufError> {
    let refuse = |problem| GgufError::new(path, problem);
    let given = header::read(path).map_err(refuse)?;
    // Merging the parts leaves the keys behind, with a count of zero.
    let tensors = layout::locate(match given.keys.split_count {
        Some(count @ 2..) => parts(path, &given, count)?,
        _ => vec![given],
    })?;
    let mut names = HashSet::new();
    if let Some(again) = tensors.iter().find(|tensor| !names.insert(&tensor.name)) {
        return Err(GgufError::new(&again.file, Problem::Duplicate(again.name.clone())));
    }
    Ok(tensors)
}

fn parts(path: &Path, given: &Header, count: u64) -> Result<Vec<Header>, GgufError> {
    let refuse = |path: &Path, cause| GgufError::new(path, Problem::Split(cause));
    let Some(own) = given.keys.split_no.filter(|&no| no < count) else {
        return Err(refuse(
            path,
            format!("split.no is missing, or not below split.count, {count}"),
        ));
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let own_suffix = suffix(own, count);
    let Some(stem) = name.strip_suffix(&own_suffix) else {
        let cause = format!(
            "this is part {} of {count} of a split model; to find the others, its name must end in {own_suffix}",
            own + 1
        );
        return Err(refuse(path, cause));
    };

    let (mut parts, mut found) = (Vec::new(), 0);
    for no in 0..count {
        let part: PathBuf = path.with_file_name(format!("{stem}{}", suffix(no, count)));
        if !part.exists() {
            let cause = format!("part {} of {count} of the split model is missing", no + 1);
            return Err(refuse(&part, cause));
        }
        let header = header::read(&part).map_err(|problem| GgufError::new(&part, problem))?;
        let keys = &header.keys;
        if (keys.split_no, keys.split_count, keys.split_tensors)
            != (Some(no), Some(count), given.keys.split_tensors)
        {
            let cause = format!("its split keys are not those of part {} of {name}", no + 1);
            return Err(refuse(&part, cause));
        }
        found += header.tensors.len() as u64;
        parts.push(header);
        if found > MAX_TENSORS {
            return Err(refuse(path, format!("the parts hold more than {MAX_TENSORS} tensors")));
        }
    }
    match given.keys.split_tensors {
        Some(promised) if promised != found => {
            let cause = format!("split.tensors.count is {promised}, but the parts hold {found}");
            Err(refuse(path, cause))
        }
        _ => Ok(parts),
    }
}

fn suffix(no: u64, count: u64) -> String {
    format!("-{:05}-of-{count:05}.gguf", no + 1)
}
