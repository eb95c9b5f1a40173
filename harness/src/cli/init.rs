//! `qconform init`: a first manifest for a kernel.

mod trials;

use std::fs;
use std::path::PathBuf;

use qconform_reference::Scheme;
use qconform_reports::Exit;

use self::trials::Trials;
use crate::error::{Error, Result, require_utf8};
use crate::manifest;
use crate::manifest::draft::Draft;
use crate::op::Op;
use crate::output::{Content, Guard};
use crate::source::{Kernel, Language};

/// Write a commented manifest beside a kernel, from its bindings and scalars
#[derive(clap::Args)]
pub(super) struct Args {
    /// A .wgsl, .comp, .glsl, .spv, .cl, .cu or .ptx file
    #[arg(required_unless_present = "schema")]
    kernel: Option<PathBuf>,
    /// The scheme that the kernel reads [default: guessed from its name]
    #[arg(long, value_parser = super::scheme)]
    scheme: Option<&'static Scheme>,
    /// What the kernel computes [default: guessed from its name]
    #[arg(long, ignore_case = true, value_parser = super::run::one_of(Op::ALL.iter().copied(), Op::name))]
    op: Option<Op>,
    /// The entry point, if there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// A macro that the kernel needs to build
    #[arg(long, short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// An option for glslc, NVRTC or the OpenCL compiler
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    option: Vec<String>,
    /// For a .ptx file: the kernel's parameter list, as its source has it
    #[arg(long, value_name = "LIST")]
    parameters: Option<String>,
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
            options: self.option,
            parameters: self.parameters,
            ..manifest::bare_kernel(&path)?
        };
        if kernel.parameters.is_some() && kernel.language != Language::Ptx {
            return Err(Error::new(
                "--parameters is for .ptx files, since other kernels name their own",
            ));
        }
        let out = path.with_extension("toml");
        let output = Guard::new([path]).claim(&out, Content::Manifest)?;
        kernel.include.iter().chain([&kernel.path]).try_for_each(|path| require_utf8(path))?;

        let mut trials = Trials::start(&kernel, &out)?;
        let interface = trials.reflect(&kernel)?;
        let drafts = Draft::all(&kernel, &interface, self.scheme, self.op);
        let (draft, passes) = trials.best(&drafts)?;
        output.write(draft.text().as_bytes())?;

        let out = qconform_reports::terminal::clean(&out.to_string_lossy());
        let advice = match (draft.is_tried(), passes) {
            (true, true) => {
                "The kernel passes the quick profile with it. Check its guesses against your host"
            }
            (true, false) => {
                "The kernel is right with it in plain shapes, and fails in others. Check its guesses against \
                 your host, and say in `multiple` which shapes the host never launches"
            }
            (false, _) if draft.can_be_tried() => {
                "None of the values that were tried gave right results, so even its grid is a guess, and a \
                 wrong guess fails a right kernel. Check every line against your host and fill in each \"?\""
            }
            (false, _) => "Check its guesses and fill in each \"?\"",
        };
        super::print(format_args!("Wrote {out}. {advice}, then: qconform run {out}\n"))?;
        let [suggested, found] = [&drafts[0], &draft].map(|draft| draft.op().name());
        if suggested != found {
            super::print(format_args!(
                "Its names suggest `{suggested}`, but it was right only as `{found}`. If it does more than that, the \
                 manifest leaves the rest unchecked.\n"
            ))?;
        }
        Ok(Exit::Passed)
    }
}
