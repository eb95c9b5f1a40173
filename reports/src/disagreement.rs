//! Jobs that fail on one device and pass on another.

use std::collections::BTreeMap;

use crate::{JobRecord, RunRecord, Verdict};

/// How this module's sentences start, so that a later join can replace them.
const BLAME: &str = "blame: the same kernel passes on ";

impl JobRecord {
    fn ran_all_cases_of(&self, other: &Self) -> bool {
        // A real size that was left out does not matter if the other job never got that far.
        let sizes = self.reach.as_ref().zip(other.reach.as_ref()).filter(|(own, other)| {
            other.largest.iter().all(|(name, count)| own.largest.get(name) >= Some(count))
        });
        let is_further = |case| sizes.is_some_and(|(own, _)| own.too_large.contains(case));
        self.not_run.iter().all(|case| other.not_run.contains(case) || is_further(case))
    }
}

impl RunRecord {
    /// Adds a `blame:` sentence to each failure whose kernel passes on another device.
    ///
    /// Calling it again, as after a join, replaces those sentences.
    pub fn blame_across_devices(&mut self) {
        self.results.iter_mut().for_each(|job| job.diagnosis.retain(|s| !s.starts_with(BLAME)));
        // Each of an engine's devices has kernels of its own, so none is a witness for another.
        let shares_kernel = |group: &Vec<usize>| self.results[group[0]].backend != "ggml";
        for group in Vec::from_iter(self.disagreeing_indices().into_iter().filter(shares_kernel)) {
            let (passing, failing): (Vec<usize>, Vec<usize>) =
                group.iter().partition(|&&index| self.results[index].verdict.passes());
            // A device that left out cases may have left out the one that fails.
            let witnesses = |failed: &JobRecord| {
                let jobs = passing.iter().map(|&index| &self.results[index]);
                jobs.filter(|job| job.ran_all_cases_of(failed))
                    .map(JobRecord::place)
                    .collect::<Vec<_>>()
            };
            let found: Vec<_> = failing.iter().map(|&i| (i, witnesses(&self.results[i]))).collect();
            for (index, places) in found.into_iter().filter(|(_, places)| !places.is_empty()) {
                self.results[index].diagnosis.push(format!(
                    "{BLAME}{}, so this driver is the suspect, unless the kernel has a race or \
                     undefined behaviour",
                    places.join(", ")
                ));
            }
        }
    }

    /// For each job that both passes and fails on the same source and inputs, its judged results.
    pub(crate) fn disagreements(&self) -> Vec<Vec<&JobRecord>> {
        let jobs = |group: Vec<usize>| group.into_iter().map(|i| &self.results[i]).collect();
        self.disagreeing_indices().into_iter().map(jobs).collect()
    }

    fn disagreeing_indices(&self) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, job) in self.results.iter().enumerate() {
            if job.verdict != Verdict::Unsupported {
                let key = (&job.id, &job.backend, &job.source, &job.inputs);
                groups.entry(key).or_default().push(index);
            }
        }
        let mixed = |group: &Vec<usize>| {
            let passes = group.iter().filter(|&&i| self.results[i].verdict.passes()).count();
            0 < passes && passes < group.len()
        };
        groups.into_values().filter(mixed).collect()
    }
}
