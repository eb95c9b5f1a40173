//! `--model`: which tensors feed the run, and what the record says of them.

use std::path::{Path, PathBuf};

use qconform_reference::Scheme;
use qconform_vectors::gguf;
use rayon::prelude::*;

use super::job_list::globs;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::op::ModelInput;
use crate::worker::{self, NoAnswer};

/// A GGUF file, and the tensors chosen from it.
pub(super) struct Model {
    pub path: PathBuf,
    file: gguf::Model,
    /// Indices into the file's tensors.
    chosen: Vec<usize>,
    /// The schemes that some selected job takes.
    covered: Vec<&'static Scheme>,
}

impl Model {
    pub fn open(path: &Path, patterns: &[String]) -> Result<Self> {
        let file = gguf::Model::open(path).map_err(Error::new)?;
        let globs = globs("--tensor", patterns)?;
        let mut matched = vec![false; patterns.len()];
        let mut chosen = Vec::new();
        for (index, tensor) in file.tensors().iter().enumerate() {
            let matches = globs.matches(&tensor.name);
            if patterns.is_empty() || !matches.is_empty() {
                chosen.push(index);
            }
            matches.into_iter().for_each(|pattern| matched[pattern] = true);
        }
        if let Some((pattern, _)) = patterns.iter().zip(matched).find(|(_, matched)| !matched) {
            let path = path.display();
            return Err(Error::new(format!("no tensor of {path} matches --tensor {pattern:?}")));
        }
        let model = Self { path: path.to_owned(), file, chosen, covered: Vec::new() };
        if model.schemes().is_empty() {
            let path = path.display();
            return Err(Error::new(format!("{path} has no tensor of a type that can be checked")));
        }
        Ok(model)
    }

    fn tensors(&self) -> impl Iterator<Item = &gguf::Tensor> {
        self.chosen.iter().map(|&index| &self.file.tensors()[index])
    }

    /// The schemes of the chosen tensors.
    pub fn schemes(&self) -> Vec<&'static Scheme> {
        let stored = |scheme| self.tensors().any(|t| t.scheme == Some(scheme) && t.blocks > 0);
        qconform_reference::schemes().iter().copied().filter(|&scheme| stored(scheme)).collect()
    }

    /// Keeps the jobs that have a tensor to read, and says what that leaves out.
    pub fn select(&mut self, jobs: &mut Vec<Job>) -> Result<Vec<String>> {
        let schemes = self.schemes();
        let all = jobs.len();
        jobs.retain(|job| job.op.decodes());
        let before = jobs.len();
        jobs.retain(|job| schemes.contains(&job.scheme));
        if jobs.is_empty() {
            let names: Vec<&str> = schemes.iter().map(|scheme| scheme.name).collect();
            return Err(Error::new(format!(
                "no job to run: no selected kernel takes a type of these tensors ({})",
                names.join(", ")
            )));
        }
        self.covered = schemes;
        self.covered.retain(|&scheme| jobs.iter().any(|job| job.scheme == scheme));
        let left_out = before - jobs.len();
        let note = || format!("{left_out} jobs left out: the model has no tensor of their scheme");
        let of_cache =
            || format!("{} jobs left out: their operations read no weights", all - before);
        Ok((left_out > 0).then(note).into_iter().chain((all > before).then(of_cache)).collect())
    }

    pub fn input(&self) -> ModelInput {
        let tensors = self.tensors().map(|tensor| tensor.name.clone()).collect();
        ModelInput { path: self.path.clone(), tensors }
    }

    /// Lists every chosen tensor, and counts the scales of those that `jobs` will read anyway.
    pub fn census(&self, jobs: &[Job]) -> Result<qconform_reports::Model> {
        let describe = |&index: &usize| {
            let tensor = &self.file.tensors()[index];
            let census = if jobs.iter().any(|job| tensor.scheme == Some(job.scheme)) {
                gguf::internal::scale_census_until(&self.file, tensor, worker::is_interrupted)
                    .map_err(Error::new)?
            } else {
                gguf::Census::default()
            };
            if worker::is_interrupted() {
                return Err(NoAnswer::Cancelled.into());
            }
            Ok(qconform_reports::Tensor {
                name: tensor.name.clone(),
                scheme: tensor.type_name.to_lowercase(),
                dims: tensor.dims.to_vec(),
                scales: census.scales,
                subnormal: census.subnormal,
                non_finite: census.non_finite,
                covered: tensor.scheme.is_some_and(|scheme| self.covered.contains(&scheme)),
            })
        };
        let tensors = self.chosen.par_iter().map(describe).collect::<Result<_>>()?;
        Ok(qconform_reports::Model { path: self.path.display().to_string(), tensors })
    }
}
