//! Tests of the backends on real drivers, and what they share.

mod building;
mod large;
mod launching;
mod reflection;
mod witness;

use std::collections::BTreeMap;
use std::process::Command;

use super::{Backend, Build, Device, Failure, Interface, Number, Program};

use crate::source::{Code, Kernel, Source};

impl Backend {
    /// Those that can be tested on a machine without a GPU.
    pub fn with_software_drivers() -> [Self; 3] {
        [Self::Wgpu, Self::Vulkan, Self::Opencl]
    }
}

/// A kernel whose first two lines come from `kernel`, and the rest from `included`.
struct Sample {
    kernel: Kernel,
    code: Code,
    spec: BTreeMap<String, Number>,
}

impl Sample {
    fn new(backend: Backend, text: &str) -> Self {
        let kernel = Kernel::bare("kernel", backend.properties().languages[0]);
        Self { kernel, code: Code::Text(text.into()), spec: BTreeMap::new() }
    }

    fn with(mut self, change: impl FnOnce(&mut Kernel)) -> Self {
        change(&mut self.kernel);
        self
    }

    fn spec(mut self, key: &str, value: i64) -> Self {
        self.spec.insert(key.into(), Number::Int(value));
        self
    }

    fn source(&self) -> Source {
        Source {
            code: self.code.clone(),
            files: vec!["kernel".into(), "included".into()],
            lines: [(0, 1), (0, 2)].into_iter().chain((1..100).map(|line| (1, line))).collect(),
        }
    }

    fn as_build<T>(&self, work: impl FnOnce(&Build<'_>) -> T) -> T {
        work(&Build { kernel: &self.kernel, source: &self.source(), spec: self.spec.clone() })
    }

    fn build<'d>(&self, device: &'d dyn Device) -> Result<Box<dyn Program + 'd>, Failure> {
        self.as_build(|build| device.build(build))
    }

    fn reflect(&self) -> Result<Interface, Failure> {
        let device = super::open(Backend::of(self.kernel.language), 0).unwrap();
        self.build(&*device).map(|program| program.interface().clone())
    }
}

/// The SPIR-V of a kernel that calls a function, which comes last in the module.
pub(super) fn spirv() -> Vec<u8> {
    let text = "#version 450
        layout(binding = 0) buffer Dst { uint dst[]; };
        layout(local_size_x_id = 0) in;
        layout(push_constant) uniform Push { uvec2 sizes[2]; };
        shared uint sums[gl_WorkGroupSize.x * 2];
        void store() { dst[sizes[1].y] = sums[0]; }
        void main() { store(); }";
    glslc(text, &[])
}

/// Compiles GLSL, for Vulkan 1.0 unless an option says otherwise.
pub(super) fn glslc(text: &str, options: &[&str]) -> Vec<u8> {
    let file = tempfile::Builder::new().suffix(".comp").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut glslc = Command::new("glslc");
    let output = glslc.args(options).arg(file.path()).args(["-o", "-"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub(super) fn assert_valid(spirv: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, spirv).unwrap();
    let mut validate = Command::new("spirv-val");
    validate.args(["--target-env", "vulkan1.2"]).arg(file.path());
    assert!(validate.status().expect("apt install spirv-tools").success());
}

/// Asserts that a result is this kind of failure, and that its message holds a text.
macro_rules! assert_fails {
    ($result:expr, $kind:ident, $text:expr) => {
        match $result.map(drop) {
            Err(Failure::$kind(message)) => assert!(message.contains($text), "{message}"),
            other => panic!("expected {} with `{}`, got {other:?}", stringify!($kind), $text),
        }
    };
}
pub(super) use assert_fails;
