//! Names in a manifest's `set` that none of its kernels declares. Only builds can show this.

use std::collections::{BTreeMap, BTreeSet};

use qconform_reports::Verdict;

use super::JobList;
use crate::checker::Checked;
use crate::input_error::InputError;
use crate::job::Job;

/// The names that each built job's kernel declares, by job id.
#[derive(Default)]
pub(super) struct Uses(BTreeMap<String, Vec<String>>);

impl Uses {
    pub fn add(&mut self, job: &Job, checked: &Checked) {
        let verdict = checked.result.verdict;
        let judged = verdict.passes() || matches!(verdict, Verdict::Wrong | Verdict::Flaky);
        if judged {
            self.0.insert(job.id.clone(), checked.used.clone());
        }
    }

    /// One error for each unused name, in the manifests of which every job was built.
    pub fn errors(&self, job_list: &JobList) -> Vec<InputError> {
        let mut built: BTreeMap<_, Vec<&Job>> = BTreeMap::new();
        for job in job_list.jobs.iter().filter(|job| self.0.contains_key(&job.id)) {
            if let Some(place) = &job.place {
                built.entry(&place.file).or_default().push(job);
            }
        }
        built.retain(|manifest, jobs| job_list.manifest_sizes.get(*manifest) == Some(&jobs.len()));

        let mut errors = Vec::new();
        for jobs in built.values() {
            let mut settled: BTreeSet<&String> =
                jobs.iter().flat_map(|job| &self.0[&job.id]).collect();
            for (name, setting) in
                jobs.iter().flat_map(|job| job.calls()).flat_map(|call| &call.set)
            {
                if name != "*" && settled.insert(name) {
                    let message = format!("no kernel of this manifest has a scalar `{name}`");
                    let help = "remove it, or see the kernel's scalars with `qconform init`";
                    errors.push(InputError::new(message, setting.place.as_ref()).help(help));
                }
            }
        }
        errors
    }
}
