//! Joining shards and devices.

use qconform_reports::{Device, Exit, JobResult, Outcome, Run, Shard, Verdict, terminal};

use crate::sample::{self, device, llvmpipe, wrong};

fn job(scheme: &str, device: &Device) -> JobResult {
    sample::pass("k.wgsl", "dequant", scheme, device)
}

fn on(device: &Device, change: fn(JobResult) -> JobResult) -> Run {
    sample::run(std::slice::from_ref(device), vec![change(job("q4_0", device))])
}

fn shard(index: usize, schemes: &[&str], device: &Device) -> Run {
    let jobs = schemes.iter().map(|scheme| job(scheme, device)).collect();
    let shard = Some(Shard { index, count: 3, plan: "plan".into() });
    Run { shard, ..sample::run(std::slice::from_ref(device), jobs) }
}

fn shards(device: &Device) -> Vec<Run> {
    vec![shard(1, &["q4_0"], device), shard(2, &[], device), shard(3, &["q8_0", "q5_0"], device)]
}

fn blames(run: &Run) -> Vec<&String> {
    run.results.iter().flat_map(|job| &job.diagnosis).filter(|s| s.starts_with("blame")).collect()
}

#[test]
fn all_the_shards_make_the_whole_run() {
    let parts = shards(&llvmpipe());
    assert!(parts.iter().all(|part| part.exit() == Exit::Passed));
    let jobs = parts.iter().flat_map(|part| part.results.clone()).collect();
    let (joined, whole) = (Run::join(parts).unwrap(), sample::run(&[llvmpipe()], jobs));
    assert_eq!((&joined.results, &joined.devices), (&whole.results, &whole.devices));
    assert_eq!(terminal::summary(&joined), terminal::summary(&whole));
    assert_eq!(joined.exit(), Exit::Passed);
}

#[test]
fn a_missing_shard_is_named_and_no_copy_stands_in_for_it() {
    for lost in 0..3 {
        let mut parts = shards(&llvmpipe());
        parts[lost] = parts[(lost + 1) % 3].clone();
        let joined = Run::join(parts).unwrap();
        assert_eq!(joined.problems(), [format!("missing shard {}/3", lost + 1)]);
        assert_eq!(Run::join(vec![joined]).unwrap().exit(), Exit::NotJudged);
    }
}

#[test]
fn a_shard_of_other_jobs_or_an_unfinished_one_is_no_pass() {
    let changes: [fn(&mut Run); 4] = [
        |part| part.shard.as_mut().unwrap().plan = "another".into(),
        |part| part.profile = "quick".into(),
        |part| part.complete = false,
        |part| part.results.clear(),
    ];
    for change in changes {
        let mut parts = shards(&llvmpipe());
        change(&mut parts[0]);
        assert_eq!(Run::join(parts).unwrap().exit(), Exit::NotJudged);
    }
    let empty = (1..=3).map(|index| shard(index, &[], &llvmpipe()));
    assert_eq!(Run::join(empty.collect()).unwrap().problems(), ["no job was run"]);
}

#[test]
fn another_device_does_not_stand_in_for_a_lost_shard() {
    let mut parts = [shards(&llvmpipe()), shards(&device("wgpu", "GPU", "1"))].concat();
    assert_eq!(Run::join(parts.clone()).unwrap().exit(), Exit::Passed);
    parts.pop();
    let problems = Run::join(parts).unwrap().problems();
    assert_eq!(problems, ["missing shard 3/3 of a device that ran shard 1/3"]);
}

#[test]
fn shards_may_land_on_different_machines() {
    let mut parts = shards(&llvmpipe());
    parts[2] = shard(3, &["q8_0", "q5_0"], &device("wgpu", "another CPU", "1"));
    assert_eq!(Run::join(parts).unwrap().exit(), Exit::Passed);
}

#[test]
fn devices_of_one_name_are_told_apart_by_their_drivers() {
    let [old, new] = ["22", "26"].map(|driver| device("wgpu", "llvmpipe", driver));
    let joined = Run::join(vec![on(&old, wrong), on(&new, |job| job)]).unwrap();
    let names: Vec<_> = joined.results.iter().map(|job| job.device.as_str()).collect();
    assert_eq!(names, ["llvmpipe [22]", "llvmpipe [26]"]);
    assert_eq!(Vec::from_iter(joined.devices.iter().map(|device| &device.name)), names);
    assert!(blames(&joined)[0].contains("passes on wgpu (llvmpipe [26]), so this driver"));
    assert!(terminal::summary(&joined).contains("Devices disagree on 1 job"));
    assert_eq!(blames(&Run::join(vec![joined]).unwrap()).len(), 1);
}

#[test]
fn devices_whose_names_differ_only_in_brackets_are_told_apart_too() {
    let new = device("wgpu", "llvmpipe (LLVM 21.1.0, 256 bits)", "Mesa 26.2.3 (LLVM 21.1.0)");
    let joined = Run::join(vec![on(&llvmpipe(), wrong), on(&new, |job| job)]).unwrap();
    let sides = "wrong on wgpu (llvmpipe [22.3.6]), exact on wgpu (llvmpipe [26.2.3])";
    assert!(terminal::summary(&joined).contains(sides), "{}", terminal::summary(&joined));
}

#[test]
fn a_driver_is_not_blamed_for_what_the_other_device_was_never_asked() {
    let changes: [fn(&mut Run); 5] = [
        |run| run.seed += 1,
        |run| run.strict = true,
        |run| run.results[0].source = Some("fixed".into()),
        |run| run.results[0].not_run.push("a launch past the device's limit".into()),
        |run| run.results[0].verdict = Verdict::Unsupported,
    ];
    for change in changes {
        let mut passing = on(&device("wgpu", "GPU", "1"), |job| job);
        change(&mut passing);
        assert!(blames(&Run::join(vec![on(&llvmpipe(), wrong), passing]).unwrap()).is_empty());
    }
}

#[test]
fn a_pass_never_replaces_a_failure_of_the_same_job() {
    let (failing, passing) = (on(&llvmpipe(), wrong), on(&llvmpipe(), |job| job));
    for parts in [vec![failing.clone(), passing.clone()], vec![passing, failing]] {
        let joined = Run::join(parts).unwrap();
        assert_eq!((joined.results.len(), joined.exit()), (1, Exit::Failed));
    }
}

#[test]
fn one_part_cannot_allow_the_unsupported_jobs_of_another() {
    let unsupported =
        |job| JobResult { verdict: Verdict::Unsupported, outcome: Outcome::Unsupported, ..job };
    let lenient = |run| Run { allow_unsupported: true, ..run };
    let (gpu, cpu) = (on(&device("wgpu", "GPU", "1"), |job| job), on(&llvmpipe(), unsupported));
    assert_eq!(Run::join(vec![lenient(gpu.clone()), cpu.clone()]).unwrap().exit(), Exit::NotJudged);
    assert_eq!(Run::join(vec![gpu, lenient(cpu)]).unwrap().exit(), Exit::Passed);
}

#[test]
fn runs_of_different_generators_are_refused() {
    let error = Run::join(vec![sample::mixed(), Run { generator: 2, ..sample::mixed() }]);
    assert!(error.unwrap_err().to_string().contains("generator versions 1 and 2"));
}
