//! A program that stays for a whole job, and a Python function, which qconform's own such program serves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A subject that speaks the protocol of `docs/protocol.md`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Served {
    pub server: Server,
    /// Variables that are added to its environment.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Server {
    Program { program: PathBuf, args: Vec<String> },
    Python(PythonFunction),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PythonFunction {
    /// A name to import, or the path of a `.py` or `.pickle` file.
    pub module: String,
    pub function: String,
    /// Where the module is looked for first. Empty for the current folder.
    pub folder: PathBuf,
}

impl Served {
    pub fn new(server: Server) -> Self {
        Self { server, env: BTreeMap::new() }
    }

    /// How a user names it, word by word.
    pub fn words(&self) -> Vec<String> {
        match &self.server {
            Server::Program { program, args } => {
                [&[program.display().to_string()], &args[..]].concat()
            }
            Server::Python(python) => vec![format!("{}:{}", python.module, python.function)],
        }
    }
}

impl PythonFunction {
    /// Reads `module:function`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        // A path on Windows has a colon of its own.
        let parts = text.rsplit_once(':').filter(|(module, function)| {
            !module.is_empty() && !function.is_empty() && !function.contains(['/', '\\'])
        });
        let (module, function) =
            parts.ok_or("expected MODULE:FUNCTION, such as mykernels:mat_mul")?;
        Ok(Self { module: module.into(), function: function.into(), folder: PathBuf::new() })
    }

    /// The module's file, if it lies in the folder.
    pub fn file(&self) -> Option<PathBuf> {
        let stem = self.module.replace('.', "/");
        let names = [self.module.clone(), format!("{stem}.py"), format!("{stem}/__init__.py")];
        names.into_iter().map(|name| self.folder.join(name)).find(|file| file.is_file())
    }

    /// What labels its jobs.
    pub fn label(&self) -> &Path {
        Path::new(&self.module)
    }
}
