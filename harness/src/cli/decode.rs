//! `qconform decode`: the reference's answer for raw blocks or a model's tensor.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{process, thread};

use qconform_reference::{Finding, Output, Scheme, fast, judge};
use qconform_reports::{Exit, terminal};
use qconform_vectors::gguf::{self, Model, Tensor};

use super::schemes::columns;
use crate::error::{Error, Result, some_of};
use crate::input_error::nearest;
use crate::output::{Content, Guard};

/// Elements decoded at a time: whole blocks of any scheme.
const CHUNK: usize = 1 << 18;

/// Decode raw blocks or a model's tensor with the reference
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("type").required(true))]
pub(super) struct Args {
    /// Raw blocks (`-` for standard input), or a GGUF model with --tensor
    #[arg(required_unless_present = "hex")]
    file: Option<PathBuf>,
    /// The scheme of raw blocks
    #[arg(long, value_name = "S", group = "type", value_parser = super::scheme)]
    scheme: Option<&'static Scheme>,
    /// The model's tensor
    #[arg(long, value_name = "NAME", group = "type")]
    tensor: Option<String>,
    /// Take the blocks from these hexadecimal bytes. Without --out, implies --explain
    #[arg(long, value_name = "BYTES", conflicts_with_all = ["file", "tensor"])]
    hex: Option<String>,
    /// Write every element here as little-endian f32 (`-` for standard output)
    #[arg(long, value_name = "FILE", required_unless_present_any = ["explain", "hex", "block"])]
    out: Option<PathBuf>,
    /// Print one block's fields, and each element's formula with its numbers
    #[arg(long)]
    explain: bool,
    /// The block to explain [default: 0]
    #[arg(long, value_name = "N")]
    block: Option<u64>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let explained = self.block.or((self.explain || self.out.is_none()).then_some(0));
        let mut input = self.open()?;
        let block = match &self.out {
            None => input.pass(None, explained)?,
            Some(out) if out == Path::new("-") => {
                if explained.is_some() {
                    return Err(Error::new(
                        "the explanation and the elements cannot both go to standard output",
                    ));
                }
                input.pass(Some((&mut io::stdout().lock(), Path::new("standard output"))), None)?
            }
            Some(out) => {
                let read = self
                    .file
                    .clone()
                    .map(|file| if file == Path::new("-") { "/dev/stdin".into() } else { file });
                let output = Guard::new(read).claim(out, Content::Elements)?;
                stop_on_interrupt()?;
                output.write_with(|file| input.pass(Some((file, out)), explained))?
            }
        };
        if let (Some(index), Some(block)) = (explained, block) {
            super::print(explain(input.scheme, index, &block))?;
        }
        Ok(Exit::Passed)
    }

    fn open(&self) -> Result<Input> {
        match (&self.file, &self.hex, self.scheme, &self.tensor) {
            (Some(path), _, _, Some(name)) => Input::tensor(path, name),
            (Some(path), _, Some(scheme), _) => Input::raw(path, scheme),
            (_, Some(hex), Some(scheme), _) => {
                let source = Origin::Stream(Box::new(Cursor::new(parse_hex(hex)?)));
                Ok(Input { scheme, name: "--hex".to_owned(), source })
            }
            _ => unreachable!("clap requires an input and its type"),
        }
    }
}

struct Input {
    scheme: &'static Scheme,
    /// For messages.
    name: String,
    source: Origin,
}

enum Origin {
    Stream(Box<dyn Read>),
    Tensor(Model, Tensor),
}

impl Input {
    fn raw(path: &Path, scheme: &'static Scheme) -> Result<Self> {
        if path == Path::new("-") {
            let source = Origin::Stream(Box::new(io::stdin()));
            return Ok(Self { scheme, name: "standard input".to_owned(), source });
        }
        let file = File::open(path).map_err(Error::io("read", path))?;
        let metadata = file.metadata().map_err(Error::io("read", path))?;
        let input = Self {
            scheme,
            name: path.display().to_string(),
            source: Origin::Stream(Box::new(file)),
        };
        if metadata.is_file() {
            if Model::open(path).is_ok() {
                return Err(Error::new(format!(
                    "{} is a GGUF model, not raw blocks: give --tensor NAME instead of --scheme",
                    input.name
                )));
            }
            input.check_whole(metadata.len())?;
        }
        Ok(input)
    }

    fn tensor(path: &Path, name: &str) -> Result<Self> {
        let model = Model::open(path).map_err(Error::new)?;
        let refuse = |problem: String| {
            Error::new(terminal::clean(&format!("{}: {problem}", path.display())))
        };
        let names = model.tensors().iter().map(|tensor| tensor.name.as_str());
        let Some(tensor) = model.tensors().iter().find(|tensor| tensor.name == name).cloned()
        else {
            let help = match (nearest(name, names.clone()), names.clone().next()) {
                (Some(meant), _) => format!("did you mean `{meant}`?"),
                (None, Some(first)) => format!("the first of its {} is `{first}`", names.len()),
                (None, None) => "it has none".to_owned(),
            };
            return Err(refuse(format!("no tensor is named `{name}`; {help}")));
        };
        let scheme = tensor.scheme.ok_or_else(|| {
            refuse(format!(
                "qconform does not decode tensor `{name}`, which is of {}",
                tensor.type_name
            ))
        })?;
        note_unknown_types(&model);
        Ok(Self { scheme, name: path.display().to_string(), source: Origin::Tensor(model, tensor) })
    }

    fn check_whole(&self, bytes: u64) -> Result<()> {
        let Self { scheme, name, .. } = self;
        match bytes % scheme.block_bytes as u64 {
            0 => Ok(()),
            over => Err(Error::new(format!(
                "{name} has {bytes} bytes, but a {scheme} block has {}: {over} are left over",
                scheme.block_bytes,
            ))),
        }
    }

    /// The next chunk, which starts at block `first`. It is empty at the end.
    fn read(&mut self, first: u64) -> Result<Vec<u8>> {
        let (count, size) =
            ((CHUNK / self.scheme.block_len) as u64, self.scheme.block_bytes as u64);
        match &mut self.source {
            Origin::Tensor(model, tensor) => {
                model.read(tensor, first..tensor.blocks.min(first + count)).map_err(Error::new)
            }
            Origin::Stream(stream) => {
                let mut blocks = Vec::with_capacity((count * size) as usize);
                stream
                    .take(count * size)
                    .read_to_end(&mut blocks)
                    .map_err(Error::io("read", self.name.as_ref()))?;
                self.check_whole(first * size + blocks.len() as u64)?;
                Ok(blocks)
            }
        }
    }

    /// Reads as far as it must to write every element to `out`, and to return block `wanted`.
    fn pass(
        &mut self,
        mut out: Option<(&mut dyn Write, &Path)>,
        wanted: Option<u64>,
    ) -> Result<Option<Vec<u8>>> {
        let scheme = self.scheme;
        let (mut first, mut found, mut elements) = (0, None, Vec::new());
        while out.is_some() || found.is_none() {
            let blocks = self.read(first)?;
            if INTERRUPTED.load(Ordering::Relaxed) {
                return Err(Error::new("interrupted"));
            }
            let count = blocks.len() / scheme.block_bytes;
            if count == 0 {
                break;
            }
            if let Some(n) =
                wanted.and_then(|wanted| wanted.checked_sub(first)).filter(|&n| n < count as u64)
            {
                found = blocks.chunks(scheme.block_bytes).nth(n as usize).map(<[u8]>::to_vec);
            }
            if let Some((out, path)) = &mut out {
                elements.resize(count * scheme.block_len, 0.0_f32);
                fast::decode(scheme, &blocks, &mut elements);
                let written = out.write_all(bytemuck::cast_slice(&elements));
                written.and_then(|()| out.flush()).map_err(Error::io("write", path))?;
            }
            first += count as u64;
        }
        match wanted {
            Some(wanted) if found.is_none() => {
                Err(Error::new(format!("there is no block {wanted}: {} holds {first}", self.name)))
            }
            _ => Ok(found),
        }
    }
}

/// Such types show that a fork wrote the file, which whoever compares values will want to know.
fn note_unknown_types(model: &Model) {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for tensor in model.tensors().iter().filter(|tensor| gguf::internal::is_of_unknown_type(tensor))
    {
        names.entry(&tensor.type_name).or_default().push(tensor.name.as_str());
    }
    for (type_name, names) in names {
        super::remark(format_args!("note: unknown {type_name}: {}", some_of(&names)));
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Lets Ctrl-C end the work as an error does, which removes the unfinished output.
fn stop_on_interrupt() -> Result<()> {
    let stop = || {
        INTERRUPTED.store(true, Ordering::Relaxed);
        // A read from a silent pipe never comes back to see the flag.
        thread::sleep(Duration::from_secs(2));
        process::exit(Exit::NotJudged.code().into());
    };
    ctrlc::set_handler(stop).map_err(Error::new)
}

/// Reads bytes as debuggers and dumps print them: `003c`, `00 3C` or `0x0, 0x3c`.
fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for word in text.split(|letter: char| letter.is_whitespace() || ",:[]{}".contains(letter)) {
        let refuse = |problem| Error::new(format!("--hex: {word:?} {problem}"));
        let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
        let digits: Option<Vec<_>> =
            digits.chars().map(|digit| digit.to_digit(16).map(|n| n as u8)).collect();
        match digits.ok_or_else(|| refuse("is not hexadecimal"))?[..] {
            [digit] if word.len() > 1 => bytes.push(digit),
            ref digits if digits.len() % 2 == 1 => {
                return Err(refuse("has an odd number of digits"));
            }
            ref digits => bytes.extend(digits.chunks(2).map(|pair| pair[0] << 4 | pair[1])),
        }
    }
    Ok(bytes)
}

fn explain(scheme: &Scheme, index: u64, block: &[u8]) -> String {
    let fields = scheme.fields.iter().flat_map(|field| {
        block[field.bytes()].chunks(16).enumerate().map(|(line, bytes)| {
            let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let name = if line == 0 { field.name } else { "" };
            [name.to_owned(), (field.offset + 16 * line).to_string(), bytes.join(" ")]
        })
    });
    let elements = (0..scheme.block_len).map(|i| {
        let element = scheme.element(block, i);
        let mut formula = scheme.explain(block, i);
        if judge::element(scheme, block, i, Output::F32, element.to_bits()) == Finding::Unjudged {
            formula += "  (unjudged)";
        }
        [i.to_string(), format!("{element:?}"), format!("{:#010x}", element.to_bits()), formula]
    });
    format!(
        "{scheme} block {index}\n\n{}\n{}",
        columns(["field", "offset", "bytes"], fields),
        columns(["element", "value", "bits", "formula"], elements),
    )
}
