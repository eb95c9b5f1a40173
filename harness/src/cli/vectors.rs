//! `qconform vectors`: blocks and their decoded values, as files to take away.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qconform_reference::{Scheme, schemes};
use qconform_reports::{Exit, terminal};
use qconform_vectors::{DEFAULT_SEED, Profile, export};

use super::values::{Schemes, scheme_or_all, seed};
use crate::error::{Error, Result};
use crate::output::{Content, Guard};

/// Write test vectors: blocks, their decoded f32 values and an index
#[derive(clap::Args)]
pub(super) struct Args {
    /// Folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only this scheme (repeatable)
    #[arg(long = "scheme", value_name = "S", value_delimiter = ',', value_parser = scheme_or_all)]
    schemes: Vec<Schemes>,
    /// How many blocks; all schemes take under 20 MB with `quick`, about 2 GB with `default`
    #[arg(long, default_value = "quick", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Profile::ALL.map(Profile::name)).try_map(|name| name.parse::<Profile>()))]
    profile: Profile,
    /// Seed of the blocks
    #[arg(long, value_name = "N|random", default_value_t = DEFAULT_SEED, value_parser = seed)]
    seed: u64,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let chosen = if self.schemes.is_empty() {
            schemes().to_vec()
        } else {
            Schemes::union(&self.schemes)
        };
        self.claim_files(&chosen)?;
        static STOP: AtomicBool = AtomicBool::new(false);
        ctrlc::set_handler(|| STOP.store(true, Ordering::Relaxed)).map_err(Error::new)?;
        let index = export::write(&self.out, &chosen, self.profile, self.seed, &STOP)
            .map_err(Error::new)?;
        let blocks: u64 = index.schemes.iter().map(|entry| entry.blocks).sum();
        let bytes: u64 =
            index.schemes.iter().map(|entry| entry.input.bytes + entry.expected.bytes).sum();
        super::print(format_args!(
            "wrote {} blocks of {} to {} ({} bytes, profile {}, seed {})\n",
            terminal::grouped(blocks),
            match &chosen[..] {
                [scheme] => scheme.name.to_owned(),
                all => format!("{} schemes", all.len()),
            },
            self.out.display(),
            terminal::grouped(bytes),
            self.profile,
            self.seed,
        ))?;
        Ok(Exit::Passed)
    }

    fn claim_files(&self, schemes: &[&'static Scheme]) -> Result<()> {
        let mut guard = Guard::new([]);
        guard.claim(&self.out.join(export::internal::INDEX), Content::Index)?;
        for &scheme in schemes {
            for name in export::internal::file_names(scheme) {
                guard.claim(&self.out.join(name), Content::Vectors(scheme))?;
            }
        }
        Ok(())
    }
}
