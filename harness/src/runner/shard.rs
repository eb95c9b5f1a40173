//! `--shard K/N`: one machine's part of the jobs.

use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64;

use crate::job::Job;

const MAX_SHARDS: usize = 4096;

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// Keeps this part's jobs. A job's part depends on its id alone, so adding a kernel moves no
    /// other, and each machine's driver cache stays warm.
    pub(super) fn select(self, jobs: &mut Vec<Job>) -> qconform_reports::Shard {
        let mut ids: Vec<&str> = jobs.iter().map(|job| job.id.as_str()).collect();
        ids.sort_unstable();
        let plan = format!("{:016x}", xxh3_64(ids.join("\n").as_bytes()));
        jobs.retain(|job| xxh3_64(job.id.as_bytes()) % self.count as u64 + 1 == self.index as u64);
        qconform_reports::Shard { index: self.index, count: self.count, plan }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= MAX_SHARDS)
            .ok_or_else(|| format!("expected K/N with 1 <= K <= N <= {MAX_SHARDS}, such as 2/4"))
    }
}
