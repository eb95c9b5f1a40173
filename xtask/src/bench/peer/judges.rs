//! Runs qconform and the peer on an engine with mutants, and keeps their answers, since they take long.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Runs;
use super::build::Planted;
use super::suite::Operations;

/// `MUTANT_LIMIT` of the header.
const LIMIT: usize = 4096;
const PEER_HAS_NO_CASES: &str = "no test case matches the filters";

#[derive(Clone, Copy)]
pub(super) enum Tool {
    Qconform,
    Peer,
}

/// What one tool's run on one scheme came to, with no mutant on.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Survey {
    pub reached: BTreeSet<usize>,
    pub cases: usize,
    pub seconds: f64,
}

/// What one tool has said.
#[derive(Default, Serialize, Deserialize)]
struct Answers {
    /// A hash of the mutants, and for qconform also of its binary. The answers hold only for those.
    stamp: u64,
    surveys: BTreeMap<String, Survey>,
    /// How each run with a mutant failed, if it did.
    failures: BTreeMap<String, Option<String>>,
}

pub(super) struct Judges<'a> {
    runs: &'a Runs<'a>,
    planted: &'a [Planted],
    engine: PathBuf,
    file: PathBuf,
    /// By [`Tool`].
    answers: Mutex<[Answers; 2]>,
}

impl<'a> Judges<'a> {
    /// For the engine that was built in `folder`.
    pub fn new(runs: &'a Runs<'a>, planted: &'a [Planted], folder: &Path) -> Result<Self> {
        let file = folder.join("answers.json");
        let kept = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let mut answers: [Answers; 2] = kept.unwrap_or_default();
        let keys = String::from_iter(planted.iter().map(|one| &one.mutant.key[..]));
        let (mutants, binary) = (xxh3_64(keys.as_bytes()), xxh3_64(&fs::read(&runs.binary)?));
        for (answers, stamp) in answers.iter_mut().zip([mutants ^ binary, mutants]) {
            if answers.stamp != stamp {
                *answers = Answers { stamp, ..Answers::default() };
            }
        }
        Ok(Self { runs, planted, engine: folder.join("engine"), file, answers: answers.into() })
    }

    /// It is an error if the tool fails with no mutant on.
    pub fn survey(&self, tool: Tool, operations: &Operations, scheme: &str) -> Result<Survey> {
        let name = format!("{} {scheme}", operations.ours);
        if let Some(known) = self.answers()[tool as usize].surveys.get(&name) {
            return Ok(known.clone());
        }
        let scratch = tempfile::tempdir()?;
        let file = scratch.path().join("reached");
        fs::write(&file, [0; LIMIT])?;
        let mut command = self.command(tool, operations, scheme, scratch.path())?;
        let started = Instant::now();
        let output = command.env("MUTANTS_REACHED", &file).output()?;
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(
            output.status.success() || printed.contains(PEER_HAS_NO_CASES),
            "{name} fails with no mutant on:\n{printed}"
        );
        let cases = printed.matches("OK").count();
        let bytes = fs::read(file)?;
        let reached = (0..LIMIT).filter(|&number| bytes[number] != 0).collect();
        let survey = Survey { reached, cases, seconds: started.elapsed().as_secs_f64() };
        self.keep(tool, |answers| _ = answers.surveys.insert(name, survey.clone()))?;
        Ok(survey)
    }

    /// The first of these schemes on which a tool catches a mutant.
    pub fn catching<'s>(
        &self,
        tool: Tool,
        operations: &Operations,
        schemes: &[&'s str],
        number: usize,
    ) -> Result<Option<&'s str>> {
        for &scheme in schemes {
            let survey = self.survey(tool, operations, scheme)?;
            if !survey.reached.contains(&number) {
                continue;
            }
            let name = format!("{number} {scheme} {}", self.planted[number].mutant.key);
            let known = self.answers()[tool as usize].failures.get(&name).cloned();
            let failure = match known {
                Some(failure) => failure,
                None => {
                    let scratch = tempfile::tempdir()?;
                    let mut command = self.command(tool, operations, scheme, scratch.path())?;
                    command.env("MUTANT_ACTIVE", number.to_string());
                    let failure = match tool {
                        Tool::Qconform => our_failure(&mut command)?,
                        Tool::Peer => peers_failure(&mut command, &survey)?,
                    };
                    self.keep(tool, |answers| _ = answers.failures.insert(name, failure.clone()))?;
                    failure
                }
            };
            if failure.is_some() {
                return Ok(Some(scheme));
            }
        }
        Ok(None)
    }

    fn answers(&self) -> MutexGuard<'_, [Answers; 2]> {
        self.answers.lock().expect("no judge panics")
    }

    fn keep(&self, tool: Tool, add: impl FnOnce(&mut Answers)) -> Result<()> {
        let mut answers = self.answers();
        add(&mut answers[tool as usize]);
        Ok(fs::write(&self.file, serde_json::to_vec(&*answers)?)?)
    }

    fn command(
        &self,
        tool: Tool,
        operations: &Operations,
        scheme: &str,
        out: &Path,
    ) -> Result<Command> {
        match tool {
            Tool::Qconform => {
                let mut command = super::ours(self.runs, &self.engine, out);
                command.args(["--op", operations.ours, "--scheme", scheme]);
                command.args(["--fail-fast", "--no-diagnosis", "--timeout=10", "--jobs=1"]);
                Ok(command)
            }
            Tool::Peer => {
                // Whoever comes first builds the peer, and the others wait.
                let _building = self.answers();
                let mut command = super::peer(&self.engine, operations, Some(scheme))?;
                command.args(["-b", "CPU"]).env("GGML_NO_BACKTRACE", "1");
                if let Some(cores) = operations.peer_cores {
                    command.env("TEST_ARG_HARDWARE_CONCURRENCY", cores.to_string());
                }
                Ok(command)
            }
        }
    }
}

fn our_failure(command: &mut Command) -> Result<Option<String>> {
    let printed = command.output()?.stdout;
    Ok(String::from_utf8_lossy(&printed)
        .lines()
        .find(|line| line.starts_with("FAIL "))
        .map(str::to_owned))
}

/// It is stopped at its first failure. A crash counts, and so does a run that takes far too long.
fn peers_failure(command: &mut Command, survey: &Survey) -> Result<Option<String>> {
    let mut peer = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (lines, (sender, receiver)) =
        (BufReader::new(peer.stdout.take().context("no pipe")?).lines(), mpsc::channel());
    std::thread::spawn(move || {
        lines.map_while(Result::ok).find(|line| line.contains("FAIL")).map(|line| sender.send(line))
    });
    let failure = match receiver.recv_timeout(Duration::from_secs_f64(10.0 + 3.0 * survey.seconds))
    {
        Ok(line) => Some(line),
        Err(RecvTimeoutError::Timeout) => Some("it took too long".to_owned()),
        Err(RecvTimeoutError::Disconnected) => None,
    };
    if failure.is_some() {
        peer.kill()?;
    }
    let status = peer.wait()?;
    Ok(failure.or_else(|| (!status.success()).then(|| status.to_string())))
}
