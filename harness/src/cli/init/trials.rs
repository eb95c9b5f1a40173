//! Tries guesses at a manifest in a worker. A wrong one can crash or hang it, so it is replaced as needed.

use std::path::Path;
use std::time::{Duration, Instant};

use qconform_reports::Device;
use qconform_vectors::{DEFAULT_SEED, Profile};
use serde::de::DeserializeOwned;

use crate::backend::{Backend, Interface};
use crate::check::Settings;
use crate::checker::Checked;
use crate::error::Result;
use crate::input_error::InputError;
use crate::job::Job;
use crate::manifest::draft::{Draft, Score, lacking_macros, search};
use crate::probe::Probed;
use crate::source::Kernel;
use crate::worker::{self, Limits, NoAnswer, Request, Worker};
use crate::{cli, manifest};

/// The search for each operation ends after this many guesses, or this much time.
const MAX_TRIALS: usize = 2500;
const MAX_TIME: Duration = Duration::from_secs(20);
/// The cases of a trial take milliseconds, so a longer launch has been given a wrong count.
const LAUNCH_TIME: Duration = Duration::from_secs(3);
/// After this long, the user is told what is going on.
const QUIET_TIME: Duration = Duration::from_secs(2);

pub(super) struct Trials<'a> {
    backend: Backend,
    worker: Worker,
    device: Device,
    /// Where the manifest is to be, which its paths are relative to.
    path: &'a Path,
}

impl<'a> Trials<'a> {
    pub fn start(kernel: &Kernel, path: &'a Path) -> Result<Self> {
        let backend = Backend::of(kernel.language);
        let (worker, device) = worker::on_best_device(backend)?;
        Ok(Self { backend, worker, device, path })
    }

    /// Builds the kernel. If that fails, the error says which macros it may lack.
    pub fn reflect(&mut self, kernel: &Kernel) -> Result<Interface> {
        match self.worker.ask(&Request::Reflect(Box::new(kernel.clone()))) {
            Err(NoAnswer::Refused(error)) => Err(InputError {
                help: lacking_macros(kernel, &error.message).or(error.help),
                ..error
            }
            .into()),
            reflected => Ok(reflected?),
        }
    }

    /// The first draft for which values are found, or else the first as it is, and whether the
    /// kernel passes the quick profile with it.
    pub fn best<'d>(&mut self, drafts: &[Draft<'d>]) -> Result<(Draft<'d>, bool)> {
        let (started, mut is_told) = (Instant::now(), false);
        for draft in drafts.iter().filter(|draft| draft.can_be_tried()) {
            let (deadline, mut left, mut error) = (Instant::now() + MAX_TIME, MAX_TRIALS, None);
            let found = search(draft, &mut |text| {
                if started.elapsed() > QUIET_TIME && !std::mem::replace(&mut is_told, true) {
                    cli::remark("Trying values for what the kernel's names do not settle...");
                }
                let Some(job) = self.job(text) else { return Some(Score::default()) };
                left =
                    left.checked_sub(1).filter(|_| Instant::now() < deadline && error.is_none())?;
                let score = self.ask(&Request::Trial(Box::new(job)), LAUNCH_TIME);
                score.map_err(|cause| error = Some(cause)).ok().map(Option::unwrap_or_default)
            });
            error.map_or(Ok(()), Err)?;
            let Some(found) = found else { continue };
            if let Some(Probed { probes, .. }) =
                self.ask(&Request::Probe, Limits::DEFAULT.launch)?
            {
                self.device.probes = probes;
            }
            for draft in found.arithmetics() {
                if self.passes(&draft)? {
                    return Ok((draft, true));
                }
            }
            return Ok((found, false));
        }
        Ok((drafts[0].clone(), false))
    }

    /// `None` for values that make no manifest.
    fn job(&self, text: &str) -> Option<Job> {
        manifest::parse(self.path, text, &manifest::Options::default()).ok()?.pop()
    }

    fn passes(&mut self, draft: &Draft<'_>) -> Result<bool> {
        let Some(job) = self.job(&draft.text()) else { return Ok(false) };
        let settings = Settings {
            profile: Profile::Quick,
            seed: DEFAULT_SEED,
            strict: false,
            fail_fast: true,
            diagnose: false,
            model: None,
            replay: None,
            out: std::env::temp_dir(),
            threads: 1,
            timeout: Limits::DEFAULT.launch,
        };
        let request =
            Request::Check { job: Box::new(job), device: Box::new(self.device.clone()), settings };
        let checked: Option<Checked> = self.ask(&request, Limits::DEFAULT.launch)?;
        Ok(checked.is_some_and(|checked| checked.result.verdict.passes()))
    }

    /// `None` if the worker refuses or dies.
    fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        launch: Duration,
    ) -> Result<Option<T>> {
        if !self.worker.is_alive() {
            self.worker = worker::on_best_device(self.backend)?.0;
        }
        match self.worker.call(
            request,
            &Limits { launch, ..Limits::DEFAULT },
            &|| false,
            &mut |_| {},
        ) {
            Ok((answer, _)) => Ok(Some(answer)),
            Err(NoAnswer::Cancelled) => Err(NoAnswer::Cancelled.into()),
            Err(NoAnswer::Refused(_) | NoAnswer::Died(_)) => Ok(None),
        }
    }
}
