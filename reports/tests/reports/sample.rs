//! Made-up runs, for testing the views with no driver.

use qconform_reference::{Scheme, schemes};
use qconform_reports::*;

/// Text that breaks out of HTML, XML, Markdown, a terminal, a shell and a workflow command.
pub const HOSTILE: &str = "</script><img src=x onerror=\"window.pwned=1\">'&amp;<!--<script>]]>|`*\
    \x1b[2J\r\n::error::x\n##[error]y $(touch z)\u{202e}\u{ffff}\0";

pub fn device(backend: &str, name: &str, driver: &str) -> Device {
    Device {
        backend: backend.into(),
        name: name.into(),
        kind: DeviceKind::Cpu,
        driver: driver.into(),
        compiler: "compiler 1.0".into(),
        probes: Probes {
            f16_subnormals: Some(true),
            f32_subnormals: Some(false),
            f16_rounding: Some("nearest-even".into()),
            ..Probes::default()
        },
        ..Device::default()
    }
}

pub fn llvmpipe() -> Device {
    device("wgpu", "llvmpipe (LLVM 15.0.6, 256 bits)", "Mesa 22.3.6")
}

pub fn pass(kernel: &str, op: &str, scheme: &str, device: &Device) -> JobResult {
    let family = |family: &str, total| FamilyCoverage { family: family.into(), seen: total, total };
    JobResult {
        id: format!("{kernel}/{scheme}"),
        kernel: kernel.into(),
        entry: "main".into(),
        op: op.into(),
        scheme: scheme.into(),
        backend: device.backend.clone(),
        device: device.name.clone(),
        path: Some(format!("shaders/{kernel}")),
        verdict: Verdict::Exact,
        outcome: Outcome::Pass,
        elements: 17_104_896,
        coverage: Some([family("d", 63_488), family("code", 2048)].into_iter().collect()),
        snapshot: Some(Snapshot { input: "0123abcd".into(), output: "4567ef01".into() }),
        seconds: 0.25,
        ..JobResult::default()
    }
}

/// Turns a pass into a kernel that gives the second half of a block the first half's values.
pub fn wrong(job: JobResult) -> JobResult {
    let scheme = Scheme::named(&job.scheme).unwrap();
    let (len, half) = (scheme.block_len, scheme.block_len / 2);
    let salt = job.id.bytes().map(usize::from).sum::<usize>();
    let mut bytes: Vec<u8> =
        (0..scheme.block_bytes).map(|i| (i * i + i * 37 + salt) as u8).collect();
    scheme.values()[0].set(&mut bytes, 0x3c00);
    let element = |i: usize| {
        let [expected, actual] = [i, i % half].map(|i| scheme.element(&bytes, i).to_bits());
        ShrunkElement {
            expected,
            actual: Some(actual),
            wrong: expected != actual,
            formula: scheme.explain(&bytes, i),
            depends: scheme.depends(i).to_vec(),
        }
    };
    let elements: Vec<_> = (0..len).map(element).collect();
    let values = scheme.values().iter().map(|value| StoredValue {
        name: value.name.clone(),
        bits: value.bits.iter().map(|bits| [bits.start as u32, bits.end as u32]).collect(),
    });
    let values: Vec<_> = values.collect();
    let wires = values.iter().enumerate().map(|(index, value)| {
        let moved = |reads: usize| {
            let moved = (0..len).filter(|i| scheme.depends(i % reads).contains(&index));
            moved.map(|i| i as u32).collect()
        };
        let byte = value.bits[0][0] as usize / 8;
        let field = scheme.fields.iter().find(|field| field.bytes().contains(&byte)).unwrap();
        Wire {
            value: value.name.clone(),
            field: field.name.into(),
            bits: value.bits.clone(),
            expected: moved(len),
            actual: moved(half),
        }
    });
    let wiring = wires.filter(|wire| wire.expected != wire.actual).collect();
    let first = elements.iter().zip(0..).filter(|(element, _)| element.wrong).take(8);
    let first = first.map(|(element, position)| Mismatch {
        case: "positions".into(),
        element: position,
        expected: element.expected,
        actual: element.actual.unwrap(),
        expected_value: f32::from_bits(element.expected).to_string(),
        actual_value: f32::from_bits(element.actual.unwrap()).to_string(),
        formula: element.formula.clone(),
        ..Mismatch::default()
    });
    JobResult {
        verdict: Verdict::Wrong,
        outcome: Outcome::Fail,
        mismatches: 8_012_331,
        diagnosis: vec![
            format!("where: elements {half}..={} of a block; 0..={} are right", len - 1, half - 1),
            format!("cause: element i is read from position i mod {half}"),
        ],
        first: first.collect(),
        digest: Some("89abcdef".into()),
        replay: Some(format!("failures/dequant-{}/wgpu-llvmpipe", job.scheme)),
        triage: Some(Triage {
            heat: (0..len).map(|i| if i < half { 0 } else { 66_816 - 97 * i as u64 }).collect(),
            block: Some(ShrunkBlock { bytes, output: "f32".into(), values, elements }),
            wiring,
        }),
        ..job
    }
}

/// A complete run of those jobs.
pub fn run(devices: &[Device], results: Vec<JobResult>) -> Run {
    let used = schemes().iter().filter(|s| results.iter().any(|job| job.scheme == s.name));
    let layouts = used.map(|scheme| SchemeLayout {
        name: scheme.name.into(),
        block_len: scheme.block_len,
        block_bytes: scheme.block_bytes,
        fields: Vec::from_iter(scheme.fields.iter().map(|field| FieldLayout {
            name: field.name.into(),
            offset: field.offset,
            size: field.size,
        })),
    });
    Run {
        version: "0.1.0".into(),
        generator: 1,
        seed: 7,
        profile: "default".into(),
        complete: true,
        planned: results.len(),
        devices: devices.to_vec(),
        schemes: layouts.collect(),
        results,
        ..Run::default()
    }
}

/// One job of every outcome, and two devices that disagree on Q3_K.
pub fn mixed() -> Run {
    let devices = [llvmpipe(), device("wgpu", "Example GPU", "580.1")];
    let job = |scheme| pass("dequant.wgsl", "dequant", scheme, &devices[0]);
    let known =
        |reason: &str, outcome, job| JobResult { known: Some(reason.into()), outcome, ..job };
    let unrun = |verdict, log: &str, job| JobResult {
        verdict,
        outcome: Outcome::of(verdict, Expectation::Pass),
        elements: 0,
        snapshot: None,
        coverage: None,
        log: log.into(),
        ..job
    };
    let log = "shaders/rows.wgsl:12:5: error: no such type\n   12 |     let x: f17;";
    let results = vec![
        job("q4_0"),
        pass("other.wgsl", "dequant", "q4_0", &devices[0]),
        JobResult {
            verdict: Verdict::Permitted,
            deviations: [("zero-sign".to_owned(), 1200)].into(),
            unjudged: 64,
            not_run: vec!["tails: the kernel takes no block count".into()],
            ..job("q8_0")
        },
        wrong(job("q3_k")),
        pass("dequant.wgsl", "dequant", "q3_k", &devices[1]),
        known("nibbles are swapped", Outcome::Known, wrong(job("q5_0"))),
        known("was wrong once", Outcome::UnexpectedPass, job("q5_1")),
        unrun(Verdict::BuildFailed, log, pass("rows.wgsl", "get_rows", "iq1_m", &devices[0])),
        unrun(Verdict::Unsupported, "the device lacks shader-f16", job("f16")),
    ];
    let mut run = run(&devices, results);
    run.blame_across_devices();
    run
}

/// [`HOSTILE`] in every piece of text that comes from a user, a driver or a file.
pub fn hostile() -> Run {
    let mut run = run(&[llvmpipe()], vec![wrong(pass("k.wgsl", "dequant", "q4_0", &llvmpipe()))]);
    let job = &mut run.results[0];
    for list in
        [&mut job.violations, &mut job.not_run, &mut job.notes, &mut run.notes, &mut run.errors]
    {
        list.push(String::new());
    }
    job.deviations.insert(HOSTILE.into(), 1);
    job.log = HOSTILE.into();
    job.known = Some(String::new());
    let tensor = Tensor { scales: 200, subnormal: 198, non_finite: 1, ..Tensor::default() };
    run.model = Some(Model { path: String::new(), tensors: vec![tensor] });

    fn overwrite(key: &str, value: &mut serde_json::Value) {
        use serde_json::Value;
        match value {
            Value::String(_) if ["verdict", "outcome", "kind"].contains(&key) => {}
            Value::String(text) => *text = HOSTILE.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| overwrite(key, item)),
            Value::Object(map) => map.iter_mut().for_each(|(key, item)| overwrite(key, item)),
            _ => {}
        }
    }
    let mut json = serde_json::to_value(run).unwrap();
    overwrite("", &mut json);
    serde_json::from_value(json).unwrap()
}

/// 2,000 jobs with 200 failures, all in the largest blocks and each with a long log.
pub fn large() -> Run {
    let devices =
        [llvmpipe(), device("vulkan", "Example GPU", "580.1"), device("opencl", "cpu", "3.1")];
    let ops = ["dequant", "get_rows", "mat_vec", "repack", "scales"];
    let mut failures = 0;
    let results = (0..2000).map(|index| {
        let (scheme, row) = (schemes()[index % schemes().len()], index / schemes().len());
        let op = ops[row % ops.len()];
        let job = pass(&format!("{op}_{row}.comp"), op, scheme.name, &devices[row % devices.len()]);
        if scheme.block_len < 256 || row % 3 != 0 || failures == 200 {
            return job;
        }
        failures += 1;
        JobResult { log: "warning: a line of the compiler's log\n".repeat(500), ..wrong(job) }
    });
    run(&devices, results.collect())
}
