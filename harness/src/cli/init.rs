//! `qconform init`: a first manifest for a kernel.

use std::fs;
use std::path::PathBuf;

use qconform_reference::Scheme;
use qconform_reports::Exit;

use crate::error::{Error, Result, require_utf8};
use crate::manifest::draft::Draft;
use crate::op::Op;
use crate::output::{Content, Guard};
use crate::source::Kernel;
use crate::{manifest, worker};

/// Write a commented manifest beside a kernel, from its bindings and scalars
#[derive(clap::Args)]
pub(super) struct Args {
    /// A .wgsl, .comp, .glsl, .spv or .cl file
    #[arg(required_unless_present = "schema")]
    kernel: Option<PathBuf>,
    /// The scheme that the kernel reads [default: guessed from its name]
    #[arg(long, value_parser = super::scheme)]
    scheme: Option<&'static Scheme>,
    /// What the kernel computes [default: guessed from its name]
    #[arg(long, ignore_case = true, value_parser = super::run::one_of(Op::of_kernels(), Op::name))]
    op: Option<Op>,
    /// The entry point, if there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// A macro that the kernel needs to build
    #[arg(long, short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// A folder of included files
    #[arg(long, short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Print the JSON Schema of manifests, for editors
    #[arg(long, exclusive = true)]
    schema: bool,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let Some(path) = self.kernel else {
            super::print(format_args!("{:#}\n", manifest::schema::json()))?;
            return Ok(Exit::Passed);
        };
        fs::metadata(&path).map_err(Error::io("read", &path))?;
        let kernel = Kernel {
            entry: self.entry,
            defines: self.define,
            include: self.include,
            ..manifest::bare_kernel(&path)?
        };
        let out = path.with_extension("toml");
        let output = Guard::new([path]).claim(&out, Content::Manifest)?;
        kernel.include.iter().chain([&kernel.path]).try_for_each(|path| require_utf8(path))?;

        let interface = worker::reflect(&kernel)?;
        let text = Draft::new(&kernel, &interface, self.scheme, self.op).to_string();
        output.write(text.as_bytes())?;
        let out = qconform_reports::terminal::clean(&out.to_string_lossy());
        super::print(format_args!(
            "Wrote {out}. Check its guesses and fill in each \"?\", then: qconform run {out}\n"
        ))?;
        Ok(Exit::Passed)
    }
}
