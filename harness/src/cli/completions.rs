//! `qconform completions`: a completion script for a shell.

use clap::CommandFactory;
use clap_complete::Shell;
use qconform_reports::Exit;

use crate::error::Result;

/// Print a completion script for a shell
#[derive(clap::Args)]
pub(super) struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "qconform", &mut script);
        super::print(String::from_utf8_lossy(&script))?;
        Ok(Exit::Passed)
    }
}
