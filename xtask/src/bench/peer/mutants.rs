//! Has qconform and the peer judge the same mutants of ggml's CPU back end.
//!
//! A mutant counts if either tool runs its line. Both judge it on the same scheme, one that the
//! peer has many cases of. The peer's answers are kept in the build folder, since they take long.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use qconform_reference::schemes;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::instrument::{self, Mutant};
use super::{PEER_F32_X, PRODUCTS, Runs, folder, table};
use crate::mutants::score::read_equivalents;
use crate::{engine, util};

/// The parts of the back end: each one's name, and how many of its mutants are scored.
const PARTS: [(&str, usize); 3] =
    [("Dot products", 150), ("Repacked kernels", 110), ("Dispatch", 120)];
/// A file under `src/ggml-cpu`, its part, what the names of its chosen functions hold, and how many
/// mutants are planted. Many lie in code for other processors, which is never run.
const FILES: [(&str, usize, &str, usize); 6] = [
    ("arch/x86/quants.c", 0, "", 420),
    ("arch/x86/repack.cpp", 1, "", 420),
    ("repack.cpp", 1, "x8", 60),
    ("ggml-cpu.c", 2, "mul_mat", 100),
    ("repack.cpp", 2, "forward_mul_mat", 100),
    ("tiled/tiled.cpp", 2, "mul_mat", 100),
];
/// The schemes that have the most paths.
const BEST_SERVED: [&str; 2] = ["q4_0", "q4_k"];
/// `MUTANT_LIMIT` of the header.
const LIMIT: usize = 4096;
/// Where ggml starts on a graph, and knows whether it is in its reference mode.
const GRAPH_START: &str = "    GGML_ASSERT(cplan->n_threads > 0);";

/// The repacked kernels get two kinds of `x` wrong as they are (docs/findings.md). Here they refuse those.
const REPACK_TAKES: &str = "if (op->src[1]->type == GGML_TYPE_F32) {";
const REPACK_SHOULD_TAKE: &str = "if (op->src[1]->type == GGML_TYPE_F32 && op->src[1]->ne[3] == 1 && \
     op->src[1]->nb[1] == op->src[1]->ne[0] * sizeof(float)) {";

/// What one tool's run on one scheme came to, with no mutant on.
#[derive(Default, Serialize, Deserialize)]
struct Survey {
    reached: BTreeSet<usize>,
    cases: usize,
    seconds: f64,
}

/// The peer's answers. They hold for one set of planted mutants.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    planted: Vec<String>,
    surveys: BTreeMap<String, Survey>,
    killed: BTreeMap<String, bool>,
}

struct Judges<'a> {
    runs: &'a Runs<'a>,
    engine: PathBuf,
}

pub(in crate::bench) fn score(runs: &Runs<'_>) -> Result<()> {
    let judges = Judges { runs, engine: folder().join("mutated-engine") };
    let planted = build(&judges.engine)?;
    let equivalents = read_equivalents(&util::root().join("xtask/equivalent-ggml-mutants.toml"))?;
    let (file, keys) = (
        folder().join("answers.json"),
        Vec::from_iter(planted.iter().map(|(_, mutant)| mutant.key.clone())),
    );
    let kept = fs::read(&file).ok().and_then(|json| serde_json::from_slice::<Kept>(&json).ok());
    let mut kept = kept
        .filter(|kept| kept.planted == keys)
        .unwrap_or(Kept { planted: keys, ..Kept::default() });
    judges.peer("")?;

    eprintln!("Finding the lines that each tool runs");
    let names: Vec<_> = schemes()
        .iter()
        .filter(|scheme| scheme.is_quantised() && !["q8_1", "q8_k"].contains(&scheme.name))
        .map(|scheme| scheme.name)
        .collect();
    let ours: BTreeMap<_, _> = names
        .par_iter()
        .map(|&name| Ok((name, judges.survey(name, true)?)))
        .collect::<Result<_>>()?;
    if kept.surveys.is_empty() {
        kept.surveys = names
            .par_iter()
            .with_max_len(1)
            .map(|&name| Ok((name.to_owned(), judges.survey(name, false)?)))
            .collect::<Result<_>>()?;
        fs::write(&file, serde_json::to_vec(&kept)?)?;
    }
    let mut room = PARTS.map(|(_, count)| count);
    let mut chosen = Vec::new();
    for (number, (part, mutant)) in planted.iter().enumerate() {
        if let Some(scheme) = scheme_for(number, &ours, &kept.surveys).filter(|_| room[*part] > 0) {
            room[*part] -= 1;
            chosen.push((number, *part, &mutant.key, scheme));
        }
    }

    eprintln!("Judging {} mutants", chosen.len());
    let answers = Mutex::new(std::mem::take(&mut kept.killed));
    let judge = |&(number, part, key, scheme): &(usize, usize, &String, &str)| -> Result<_> {
        // A line that many schemes run can matter to only some, such as those with kernels of their own.
        let others = BEST_SERVED
            .into_iter()
            .filter(|other| *other != scheme && ours[other].reached.contains(&number));
        let mut killing = [scheme].into_iter().chain(others).filter_map(|scheme| {
            judges.we_kill(number, scheme).map(|is_killed| is_killed.then_some(scheme)).transpose()
        });
        let killing = killing.next().transpose()?;
        let (by_us, scheme) = (killing.is_some(), killing.unwrap_or(scheme));
        let survey = &kept.surveys[scheme];
        let known = answers.lock().expect("no judge panics").get(key).copied();
        let by_peer = match known {
            // The peer is not asked about one that we miss: that is either equivalent, or an error below.
            _ if !by_us || !survey.reached.contains(&number) => false,
            Some(known) => known,
            None => {
                let killed = judges.peer_kills(number, scheme, survey)?;
                answers.lock().expect("no judge panics").insert(key.clone(), killed);
                killed
            }
        };
        Ok((part, key.clone(), scheme.to_owned(), by_us, by_peer, survey.reached.contains(&number)))
    };
    let judged: Result<Vec<_>> = chosen.par_iter().with_max_len(1).map(judge).collect();
    kept.killed = answers.into_inner()?;
    fs::write(&file, serde_json::to_vec(&kept)?)?;
    let judged = judged?;

    let columns = [
        "Part",
        "Mutants",
        "Equivalent",
        "Killed by qconform",
        "Run by the peer",
        "Killed by the peer",
    ];
    table(
        "Mutants of ggml",
        "The last three columns count mutants that are not equivalent.",
        &columns,
    );
    for (at, name) in PARTS.iter().map(|(name, _)| *name).chain(["All"]).enumerate() {
        let all = judged.iter().filter(|one| one.0 == at || at == PARTS.len());
        let faulty = all.clone().filter(|one| !equivalents.contains_key(&one.1));
        let (total, count) = (all.count(), faulty.clone().count());
        let [us, peer, run] = [0, 1, 2]
            .map(|column| faulty.clone().filter(|one| [one.3, one.4, one.5][column]).count());
        println!("| {name} | {total} | {} | {us} | {run} | {peer} |", total - count);
    }
    let odd = judged.iter().filter(|one| one.3 == equivalents.contains_key(&one.1));
    let odd: Vec<_> = odd
        .map(|(_, key, scheme, is_killed, ..)| {
            format!("    '{key}', # {scheme}, {}", if *is_killed { "killed" } else { "survived" })
        })
        .collect();
    ensure!(
        odd.is_empty(),
        "add an input that kills each survivor, or list it as equivalent:\n{}",
        odd.join("\n")
    );
    Ok(())
}

/// Among the schemes that reach a mutant, the peer's quickest with at least half its most cases.
fn scheme_for<'a>(
    number: usize,
    ours: &BTreeMap<&'a str, Survey>,
    peers: &BTreeMap<String, Survey>,
) -> Option<&'a str> {
    let reached_by = |by_peer: bool| -> Vec<_> {
        let reaches = |name: &&str| {
            if by_peer { &peers[*name] } else { &ours[name] }.reached.contains(&number)
        };
        ours.keys().copied().filter(reaches).collect()
    };
    let names = [true, false].map(reached_by).into_iter().find(|names| !names.is_empty())?;
    let most = names.iter().map(|name| peers[*name].cases).max()?;
    names
        .into_iter()
        .filter(|name| 2 * peers[*name].cases >= most)
        .min_by_key(|name| peers[*name].seconds as u64)
}

/// Builds a copy of ggml with all the mutants that compile, and returns them, each with its part.
fn build(prefix: &Path) -> Result<Vec<(usize, Mutant)>> {
    let (original, copy, build) =
        (super::source()?.join("ggml"), folder().join("mutated"), folder().join("mutated-build"));
    if !copy.exists() {
        util::run(Command::new("cp").arg("-R").arg(&original).arg(&copy))?;
    }
    let read = |root: &Path, file: &str| fs::read_to_string(root.join("src/ggml-cpu").join(file));
    let mut planted = Vec::new();
    for (file, part, functions, count) in FILES {
        let mutants = instrument::mutants(file, &read(&original, file)?)
            .into_iter()
            .filter(|mutant| mutant.function.contains(functions));
        planted.extend(mutants.take(count).map(|mutant| (file, part, mutant)));
    }
    planted.sort_by_key(|(_, _, mutant)| xxhash_rust::xxh3::xxh3_64(mutant.key.as_bytes()));
    let refused_file = folder().join("refused.txt");
    let mut refused: BTreeSet<_> =
        fs::read_to_string(&refused_file).unwrap_or_default().lines().map(str::to_owned).collect();
    engine::configure(
        &copy,
        &build,
        &["-DCMAKE_C_FLAGS=-w".to_owned(), "-DCMAKE_CXX_FLAGS=-w".to_owned()],
    )?;
    loop {
        for file in BTreeSet::from_iter(FILES.map(|(file, ..)| file)) {
            let own = planted
                .iter()
                .enumerate()
                .filter(|(_, one)| one.0 == file && !refused.contains(&one.2.key));
            let text = instrument::plant(
                &read(&original, file)?,
                own.map(|(number, one)| (number, &one.2)),
            );
            let text = text
                .replace(GRAPH_START, &format!("{GRAPH_START} mutants_enable(!cplan->use_ref);"));
            let text = text.replacen(REPACK_TAKES, REPACK_SHOULD_TAKE, 1);
            let text = format!("#define _GNU_SOURCE\n{}#line 1\n{text}", instrument::HEADER);
            if read(&copy, file)? != text {
                fs::write(copy.join("src/ggml-cpu").join(file), text)?;
            }
        }
        eprintln!("Building ggml with {} mutants", planted.len() - refused.len());
        let compiled = engine::try_compile(&build)?;
        if compiled.status.success() {
            engine::install(&build, prefix)?;
            return Ok(planted.into_iter().map(|(_, part, mutant)| (part, mutant)).collect());
        }
        let (log, before) = (String::from_utf8_lossy(&compiled.stderr), refused.len());
        let is_blamed = |(file, _, mutant): &&(&str, usize, Mutant)| {
            log.contains(&format!("ggml-cpu/{file}:{}:", mutant.line + 1))
        };
        refused.extend(planted.iter().filter(is_blamed).map(|one| one.2.key.clone()));
        ensure!(refused.len() > before, "ggml does not build, and no mutant is to blame:\n{log}");
        fs::write(&refused_file, Vec::from_iter(refused.iter().cloned()).join("\n"))?;
    }
}

impl Judges<'_> {
    fn ours(&self, scheme: &str, out: &Path) -> Command {
        let mut command = super::ours(self.runs, &self.engine, out);
        command.args([
            PRODUCTS,
            "--scheme",
            scheme,
            "--fail-fast",
            "--no-diagnosis",
            "--timeout=10",
            "--jobs=1",
        ]);
        command
    }

    fn peer(&self, scheme: &str) -> Result<Command> {
        let mut command = super::peer(&self.engine, &self.engine.join("lib"))?;
        command.args([
            "-b",
            "CPU",
            "-p",
            &format!("type_a={},{PEER_F32_X}", scheme.replace("_k", "_K")),
        ]);
        // Two runs share the cores, on which waiting threads would otherwise spin.
        command
            .env("OMP_WAIT_POLICY", "PASSIVE")
            .env("GGML_NO_BACKTRACE", "1")
            .stderr(Stdio::null());
        Ok(command)
    }

    fn survey(&self, scheme: &str, is_ours: bool) -> Result<Survey> {
        let scratch = tempfile::tempdir()?;
        let file = scratch.path().join("reached");
        fs::write(&file, [0; LIMIT])?;
        let mut command =
            if is_ours { self.ours(scheme, scratch.path()) } else { self.peer(scheme)? };
        let started = Instant::now();
        let cases = util::output(command.env("MUTANTS_REACHED", &file))?.matches("OK").count();
        let reached = fs::read(file)?
            .into_iter()
            .enumerate()
            .filter(|(_, byte)| *byte != 0)
            .map(|(number, _)| number)
            .collect();
        Ok(Survey { reached, cases, seconds: started.elapsed().as_secs_f64() })
    }

    fn we_kill(&self, number: usize, scheme: &str) -> Result<bool> {
        let scratch = tempfile::tempdir()?;
        let output =
            self.ours(scheme, scratch.path()).env("MUTANT_ACTIVE", number.to_string()).output()?;
        Ok(output.stdout.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"FAIL ")))
    }

    /// It is stopped at its first failure. A crash counts, and so does a run that takes far too long.
    fn peer_kills(&self, number: usize, scheme: &str, survey: &Survey) -> Result<bool> {
        let mut peer = self
            .peer(scheme)?
            .env("MUTANT_ACTIVE", number.to_string())
            .stdout(Stdio::piped())
            .spawn()?;
        let (lines, (sender, receiver)) =
            (BufReader::new(peer.stdout.take().context("no pipe")?).lines(), mpsc::channel());
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .find(|line| line.contains("FAIL"))
                .map(|line| sender.send(line))
        });
        if receiver.recv_timeout(Duration::from_secs_f64(10.0 + 3.0 * survey.seconds))
            != Err(RecvTimeoutError::Disconnected)
        {
            peer.kill()?;
        }
        Ok(!peer.wait()?.success())
    }
}
