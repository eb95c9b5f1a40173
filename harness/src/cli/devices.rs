//! `qconform devices`: what each backend can run on, and how those devices treat floating point.

use std::path::PathBuf;

use qconform_reports::{Device, Exit, terminal};

use super::print;
use super::run::one_of;
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::ggml::{Engine, Listing};
use crate::job::SubjectKind;
use crate::runner::devices::{Abilities, Survey, survey};
use crate::runner::engines;

/// List devices, with their drivers and what probes find
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this backend, and exit with 2 if it has no device
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of(Backend::all(), Backend::name))]
    backend: Vec<Backend>,
    /// The devices of this built ggml, in place of the backends'
    #[arg(long, value_name = "DIR", conflicts_with = "backend")]
    ggml: Option<PathBuf>,
    /// Print the devices as results.json has them
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let mut backends = Vec::from_iter(Backend::all());
        backends.retain(|backend| self.backend.is_empty() || self.backend.contains(backend));
        let (surveys, abilities): (Vec<_>, Vec<_>) = match &self.ggml {
            Some(folder) => {
                let Listing { devices, notes } = engines::list(&Engine::new(folder))?;
                vec![(
                    Survey { backend: SubjectKind::Engine, devices: Ok(devices), notes },
                    Vec::new(),
                )]
            }
            None => survey(&backends),
        }
        .into_iter()
        .unzip();
        let mut text = String::new();
        for (survey, abilities) in surveys.iter().zip(&abilities) {
            text += &format!("{}\n", survey.backend.name());
            match &survey.devices {
                Ok(devices) => text.extend(
                    devices
                        .iter()
                        .enumerate()
                        .map(|(at, device)| describe(device, abilities.get(at))),
                ),
                Err(missing) => text += &format!("  none: {missing}\n"),
            }
            text.extend(survey.notes.iter().map(|note| format!("  note: {note}\n")));
        }
        if self.json {
            let devices: Vec<&Device> =
                surveys.iter().flat_map(|one| &one.devices).flatten().collect();
            print(serde_json::to_string_pretty(&devices).map_err(Error::new)? + "\n")?;
            for missing in surveys.iter().filter_map(|survey| survey.devices.as_ref().err()) {
                super::remark(missing);
            }
        } else {
            text.lines().try_for_each(|line| print(terminal::clean(line) + "\n"))?;
        }
        let named_is_missing =
            !self.backend.is_empty() && surveys.iter().any(|one| one.devices.is_err());
        Ok(if named_is_missing { Exit::NotJudged } else { Exit::Passed })
    }
}

fn describe(device: &Device, abilities: Option<&Abilities>) -> String {
    let mut text = format!("  {}  {} ({})\n", device.index, device.name, device.kind.name());
    // An engine runs no probes.
    let is_engine = device.backend == SubjectKind::Engine.name();
    for (label, value) in
        device.facts().into_iter().filter(|(_, value)| value.is_some() || !is_engine)
    {
        text += &format!("       {label:<24}{}\n", value.as_deref().unwrap_or("not probed"));
    }
    for (label, words) in abilities.into_iter().flatten() {
        text += &format!("       {label:<24}{words}\n");
    }
    text
}
