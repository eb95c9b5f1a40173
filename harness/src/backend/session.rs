//! What all backends do alike: keep programs and buffers from job to job, and check a launch
//! against the device's limits before a driver sees it.

use std::sync::{Arc, Mutex};

use super::content::{self, Content};
use super::recent::Recent;
use super::{
    Backend, BindingKind, Buffer, Build, Device, Failure, Home, Interface, Lane, Launch, Limits,
    Program,
};

use crate::source::{Code, Kernel};
use crate::sync::lock;

/// The part of a backend that is its own.
pub(super) trait Driver: Sync + 'static {
    /// What a build leaves for launches.
    type Code: Send + Sync;
    /// A queue and buffers, used by one thread at a time and for any program.
    type Workspace: Send;
    /// Whether a launch of no workgroups makes the driver finish compiling.
    const WARMS_UP: bool = false;

    fn limits(&self) -> &Limits;

    fn build(&self, build: &Build<'_>) -> Result<Built<Self::Code>, Failure>;

    /// As [`Device::add_loop_witness`].
    fn add_loop_witness(&self, _: &Build<'_>, _: &str, _: usize) -> Result<Option<Code>, Failure> {
        Ok(None)
    }

    fn workspace(&self) -> Result<Self::Workspace, Failure>;

    /// Returns the first [`Content::returned`] bytes of each buffer.
    fn run<'w>(
        &self,
        code: &Self::Code,
        workspace: &'w mut Self::Workspace,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&'w [u8]>, Failure>;
}

pub(super) struct Built<C> {
    pub code: C,
    pub interface: Interface,
    pub log: String,
    pub notes: Vec<String>,
}

/// A launch that fits the kernel and the device.
pub(super) struct Dispatch<'a> {
    pub launch: &'a Launch<'a>,
    pub interface: &'a Interface,
    /// One for each buffer of the launch, and so at least one for each binding.
    pub contents: Vec<Content<'a>>,
    pub local: Option<[u32; 3]>,
    /// Zeros where OpenCL chooses the local size.
    pub groups: [u32; 3],
}

impl<'a> Dispatch<'a> {
    fn new(
        launch: &'a Launch<'a>,
        interface: &'a Interface,
        limits: &Limits,
    ) -> Result<Self, Failure> {
        if let Some(unbound) = interface.bindings.iter().find(|b| b.index >= launch.buffers.len()) {
            let (index, name) = (unbound.index, &unbound.name);
            return Err(Failure::Usage(format!("nothing is bound to binding {index} (`{name}`)")));
        }
        let contents = content::of(launch, interface);
        for content in &contents {
            within("bytes in a buffer", content.bytes as u64, limits.buffer_bytes)?;
        }
        let local = launch.local.or(interface.local);
        let mut groups = [0; 3];
        for (axis, size) in local.into_iter().flatten().enumerate() {
            let count = launch.threads[axis].div_ceil(size.max(1).into());
            within("workgroups in a dimension", count, limits.groups[axis].min(u32::MAX.into()))?;
            groups[axis] = count as u32;
        }
        // Software drivers number a launch's workgroups in 32 bits, and skip those that overflow.
        if !limits.is_gpu {
            let count = groups.into_iter().map(u64::from).fold(1, u64::saturating_mul);
            within("workgroups in a launch", count, i32::MAX as u64)?;
        }
        Ok(Self { launch, interface, contents, local, groups })
    }

    /// `bytes` bytes that hold the scalars of a home, with zeros between them.
    pub fn scalars(&self, home: Home, bytes: usize) -> Vec<u8> {
        content::pack(self.launch, self.interface, home, bytes)
    }
}

/// Fails as unsupported if more is needed than the device allows.
pub(super) fn within(what: &str, needed: u64, limit: u64) -> Result<(), Failure> {
    if needed <= limit {
        return Ok(());
    }
    Err(Failure::Unsupported(format!("needs {needed} {what}; the device's limit is {limit}")))
}

/// For APIs that cannot ask for a subgroup size: fails unless it is the one that the device has.
pub(super) fn check_subgroup(kernel: &Kernel, fixed: Option<u32>) -> Result<(), Failure> {
    match kernel.subgroup {
        Some(size) if Some(size) != fixed => Err(Failure::Unsupported(format!(
            "needs subgroups of {size}, which {} cannot promise on this device",
            Backend::of(kernel.language).name()
        ))),
        _ => Ok(()),
    }
}

impl<'a> Build<'a> {
    /// The text of a kernel in a language that has no binary form.
    pub(super) fn text(&self) -> Result<&'a str, Failure> {
        match &self.source.code {
            Code::Text(text) => Ok(text),
            Code::Spirv(_) => Err(Failure::Usage("only the vulkan backend runs SPIR-V".into())),
        }
    }
}

type Outcome<C> = Result<Arc<Built<C>>, Failure>;

/// An open device of any backend.
pub(super) struct Session<D: Driver> {
    built: Recent<Outcome<D::Code>>,
    idle: Mutex<Vec<D::Workspace>>,
    driver: D,
}

impl<D: Driver> Session<D> {
    pub fn boxed(driver: D) -> Box<dyn Device> {
        Box::new(Self { built: Recent::default(), idle: Mutex::default(), driver })
    }

    fn build_anew(&self, build: &Build<'_>) -> Outcome<D::Code> {
        let program = Ready { session: self, built: Arc::new(self.driver.build(build)?) };
        if D::WARMS_UP {
            let interface = program.interface();
            let count = interface.bindings.last().map_or(0, |last| last.index + 1);
            let mut buffers = vec![Buffer::Params; count];
            for local in interface.bindings.iter().filter(|it| it.kind == BindingKind::Local) {
                buffers[local.index] = Buffer::Local(4);
            }
            let nothing = Launch {
                buffers,
                scalars: vec![0; interface.scalars.len()],
                threads: [0, 1, 1],
                dimensions: 1,
                local: interface.local,
            };
            program.lane()?.run(&nothing)?;
        }
        Ok(program.built)
    }
}

impl<D: Driver> Device for Session<D> {
    fn limits(&self) -> &Limits {
        self.driver.limits()
    }

    fn build(&self, build: &Build<'_>) -> Result<Box<dyn Program + '_>, Failure> {
        let Build { kernel, source, spec } = build;
        let compiled =
            (source.code.bytes(), &source.files, &source.lines, &kernel.defines, &kernel.options);
        let key = (
            compiled,
            &kernel.entry,
            format!("{spec:?}"),
            kernel.subgroup,
            &kernel.float_controls,
            &kernel.images,
            &kernel.parameters,
        );
        let built = self.built.get_or_make(&key, || self.build_anew(build))?;
        Ok(Box::new(Ready { session: self, built }))
    }

    fn add_loop_witness(
        &self,
        build: &Build<'_>,
        entry: &str,
        binding: usize,
    ) -> Result<Option<Code>, Failure> {
        self.driver.add_loop_witness(build, entry, binding)
    }
}

struct Ready<'s, D: Driver> {
    session: &'s Session<D>,
    built: Arc<Built<D::Code>>,
}

impl<D: Driver> Program for Ready<'_, D> {
    fn interface(&self) -> &Interface {
        &self.built.interface
    }

    fn log(&self) -> &str {
        &self.built.log
    }

    fn notes(&self) -> &[String] {
        &self.built.notes
    }

    fn lane(&self) -> Result<Box<dyn Lane + Send + '_>, Failure> {
        let workspace = lock(&self.session.idle).pop();
        Ok(Box::new(Lease { program: self, workspace, crashed: false }))
    }
}

/// A workspace on loan from the session.
struct Lease<'p, D: Driver> {
    program: &'p Ready<'p, D>,
    workspace: Option<D::Workspace>,
    /// After a driver's error, buffers may be half mapped or still in use.
    crashed: bool,
}

impl<D: Driver> Lane for Lease<'_, D> {
    fn run(&mut self, launch: &Launch<'_>) -> Result<Vec<&[u8]>, Failure> {
        let (driver, built) = (&self.program.session.driver, &self.program.built);
        let dispatch = Dispatch::new(launch, &built.interface, driver.limits())?;
        let sound = self.workspace.take().filter(|_| !self.crashed);
        let workspace = self.workspace.insert(sound.map_or_else(|| driver.workspace(), Ok)?);
        // If the driver call panics, the workspace is not used again either.
        self.crashed = true;
        let result = driver.run(&built.code, workspace, &dispatch);
        self.crashed = !matches!(result, Ok(_) | Err(Failure::Unsupported(_)));
        result
    }
}

impl<D: Driver> Drop for Lease<'_, D> {
    fn drop(&mut self) {
        let sound = self.workspace.take().filter(|_| !self.crashed);
        lock(&self.program.session.idle).extend(sound);
    }
}
