//! Builds a graph of one operation, asks whether a device offers it, and runs it.
#![expect(unsafe_code)]

use std::ffi::c_int;

use qconform_reference::Scheme;

use super::api::{Api, Handle, InitParams};
use super::{Device, NOT_OFFERED};
use crate::stop::{Failure, Stop};
use crate::sync::lock;

/// Room for the descriptions of a dozen tensors and a small graph.
const CONTEXT_BYTES: usize = 64 << 10;
const MAX_THREADS: usize = 3;
const GRAPH_NODES: usize = 16;
/// `GGML_BACKEND_BUFFER_USAGE_WEIGHTS`, by which some back ends choose their kernels.
const USAGE_WEIGHTS: c_int = 1;
/// `GGML_TYPE_F32`.
const TYPE_F32: c_int = 0;
/// `GGML_TYPE_I64`.
const TYPE_I64: c_int = 27;
/// `GGML_PREC_F32`, which llama.cpp asks of all attention.
const PRECISION_F32: c_int = 10;
pub(super) const ADD_SINKS: &str = "ggml_flash_attn_ext_add_sinks";
/// The output's place among a graph's tensors.
pub(super) const OUTPUT: usize = 1;
/// Buffers are kept from launch to launch, and grow in steps of this.
const BUFFER_STEP: usize = 1 << 20;

/// One operation on tensors that lie in buffers of their own.
#[derive(Clone, Debug)]
pub(crate) struct Graph {
    /// The function of ggml that computes the output.
    pub function: &'static str,
    /// The source, the output, and the other inputs.
    pub tensors: Vec<Placed>,
    /// Those that the function takes, in its order. If the output is not among them, ggml makes it.
    pub arguments: Vec<usize>,
    /// Attention's further arguments. A fifth tensor is its sinks, which another function adds.
    pub numbers: Vec<f32>,
    /// Whether the source is a model's weights.
    pub has_weights: bool,
}

/// The type of a tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Scheme(&'static Scheme),
    I64,
}

impl Kind {
    /// Its name, and the elements and bytes of a block.
    pub(super) fn describe(self) -> (&'static str, usize, usize) {
        match self {
            Self::Scheme(scheme) => (scheme.name, scheme.block_len, scheme.block_bytes),
            Self::I64 => ("i64", 1, size_of::<i64>()),
        }
    }
}

impl Graph {
    /// Whether the function writes to a tensor that it is given.
    pub(super) fn is_in_place(&self) -> bool {
        self.arguments.contains(&OUTPUT)
    }

    /// Whether a tensor is weights that lie in their buffer as a model's do, with nothing of ours behind them.
    fn is_bare(&self, at: usize) -> bool {
        self.has_weights && at == 0 && !self.tensors[at].is_view
    }

    /// How many threads the CPU back end gets. Each count shares the work out in its own way. It
    /// follows from the shape, so that a launch can be repeated.
    pub(super) fn threads(&self) -> usize {
        // An extent that three tensors share, as attention's are, would never change the count.
        let counted = if self.has_weights { &self.tensors[..] } else { &self.tensors[..=OUTPUT] };
        1 + counted.iter().flat_map(|tensor| tensor.extents).sum::<usize>() % MAX_THREADS
    }
}

/// A tensor, and where it lies in its buffer.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub kind: Kind,
    /// In blocks.
    pub extents: [usize; 4],
    /// In bytes.
    pub offset: usize,
    pub strides: [usize; 4],
    /// Whether it is a view, with an offset, gaps or strides out of order.
    pub is_view: bool,
    /// The size of the whole buffer, a whole number of blocks.
    pub bytes: usize,
}

/// A device's buffers, each with its size.
#[derive(Default)]
pub(super) struct Memory(Vec<Option<(Owned, usize)>>);

/// An object of ggml's, and the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function is the one for this kind of object, which nothing uses any more.
        unsafe { (self.1)(self.0) }
    }
}

/// A graph's tensors, before they have memory.
struct Built {
    context: Owned,
    /// For each buffer: a tensor through which its bytes are written and read, and the operand.
    tensors: Vec<(Handle, Handle)>,
    /// The operation.
    result: Handle,
}

impl Device {
    /// The most that one buffer holds.
    pub fn buffer_bytes(&self) -> u64 {
        // SAFETY: the handles are ggml's own.
        unsafe {
            (self.api.backend_buft_get_max_size)((self.api.backend_dev_buffer_type)(self.device))
                as u64
        }
    }

    /// Whether ggml has this major and minor version, or a later one.
    pub fn is_at_least(&self, version: [u32; 2]) -> bool {
        let words = self.api.version();
        let numbers =
            words.split([' ', '.']).skip(1).map_while(|number| number.parse::<u32>().ok());
        numbers.chain([0, 0]).take(2).ge(version)
    }

    /// Whether weights can be views. Those of an extra buffer type cannot.
    pub fn takes_views(&self) -> bool {
        self.extra.is_none()
    }

    /// Fails with a [`Stop::Limit`] unless the device offers the operation on these tensors.
    pub fn offers(&self, graph: &Graph) -> Result<(), Stop> {
        let (api, _alone) = (self.api, lock(&self.memory));
        let built = build(api, graph)?;
        // SAFETY: the handles are ggml's own, and the buffer outlives the question.
        unsafe {
            // An extra buffer type answers for the weights that lie in it. Their memory is not touched.
            let (_, weights) = built.tensors[0];
            let bytes = |extra| (api.backend_buft_get_alloc_size)(extra, weights);
            let buffer = self.extra.map(|extra| allocate(api, extra, bytes(extra))).transpose()?;
            buffer.iter().try_for_each(|buffer| place(api, buffer, weights))?;
            match (api.backend_dev_supports_op)(self.device, built.result) {
                true => Ok(()),
                false => Err(Stop::Limit(NOT_OFFERED.to_owned())),
            }
        }
    }

    /// Runs a graph that the device offers. Each buffer is uploaded from `images` and read back into it.
    /// `announce` is called once no other graph is running.
    pub fn run(
        &self,
        graph: &Graph,
        images: &mut [&mut [u8]],
        announce: impl Fn(),
    ) -> Result<(), Stop> {
        let (api, mut memory) = (self.api, lock(&self.memory));
        let built = build(api, graph)?;
        announce();
        let count = memory.0.len().max(images.len());
        memory.0.resize_with(count, || None);
        let length = |at: usize| match &graph.tensors[at] {
            Placed { extents, strides, .. } if graph.is_bare(at) => extents[3] * strides[3],
            placed => placed.bytes,
        };
        let mut lengths = Vec::from_iter((0..images.len()).map(length));
        // SAFETY: the handles are ggml's own. Each buffer holds its tensors, and each image `length` bytes.
        unsafe {
            for (at, (&(whole, operand), slot)) in
                built.tensors.iter().zip(&mut memory.0).enumerate()
            {
                let kind = self
                    .extra
                    .filter(|_| at == 0)
                    .unwrap_or_else(|| (api.backend_dev_buffer_type)(self.device));
                let needed = if graph.tensors[at].is_view {
                    0
                } else {
                    (api.backend_buft_get_alloc_size)(kind, operand)
                };
                let bytes = (api.backend_buft_get_alloc_size)(kind, whole).max(needed);
                // A back end can ask for room behind an output that it makes, and work there.
                if operand == built.result && needed > (api.nbytes)(operand) {
                    lengths[at] = (api.nbytes)(operand);
                }
                slot.take_if(|(_, size)| *size < bytes);
                let (buffer, _) = match slot {
                    Some(kept) => kept,
                    None => {
                        let bytes = bytes.next_multiple_of(BUFFER_STEP);
                        slot.insert((allocate(api, kind, bytes)?, bytes))
                    }
                };
                (api.backend_buffer_reset)(buffer.0);
                let usage = if at == 0 && graph.has_weights { USAGE_WEIGHTS } else { 0 };
                (api.backend_buffer_set_usage)(buffer.0, usage);
                place(api, buffer, whole)?;
                if graph.tensors[at].is_view {
                    succeeded((api.backend_view_init)(operand), "making a view")?;
                } else if operand != whole {
                    place(api, buffer, operand)?;
                }
                (api.backend_tensor_set)(whole, images[at][..length(at)].as_ptr(), 0, length(at));
            }
            if graph.is_in_place() {
                succeeded((api.backend_view_init)(built.result), "making a view")?;
            }
            if let Some(set_threads) = self.set_threads {
                set_threads(self.backend, graph.threads() as c_int);
            }
            let nodes = (api.new_graph_custom)(built.context.0, GRAPH_NODES, false);
            (api.build_forward_expand)(nodes, built.result);
            succeeded((api.backend_graph_compute)(self.backend, nodes), "computing")?;
            for (at, (whole, _)) in
                built.tensors.iter().enumerate().skip(usize::from(self.extra.is_some()))
            {
                (api.backend_tensor_get)(
                    *whole,
                    images[at][..lengths[at]].as_mut_ptr(),
                    0,
                    lengths[at],
                );
            }
        }
        Ok(())
    }
}

fn build(api: &Api, graph: &Graph) -> Result<Built, Stop> {
    let missing = || Failure::Usage(format!("this ggml has no function `{}`", graph.function));
    // SAFETY: the context has room for these tensors, whose extents and strides fit their buffers.
    // Each function is called with the arguments that it declares.
    unsafe {
        let context = Owned(
            (api.init)(InitParams { bytes: CONTEXT_BYTES, memory: Handle::NULL, no_alloc: true }),
            api.free,
        );
        let mut tensors = Vec::new();
        for (at, placed) in graph.tensors.iter().enumerate() {
            let (_, block_len, block_bytes) = placed.kind.describe();
            let kind = match placed.kind {
                Kind::Scheme(scheme) => api.type_of(scheme).map_err(Stop::Limit)?,
                Kind::I64 => TYPE_I64,
            };
            let new = |[ne0, ne1, ne2, ne3]: [usize; 4]| {
                (api.new_tensor_4d)(
                    context.0,
                    kind,
                    (ne0 * block_len) as i64,
                    ne1 as i64,
                    ne2 as i64,
                    ne3 as i64,
                )
            };
            let whole = if graph.is_bare(at) {
                new(placed.extents)
            } else {
                new([placed.bytes / block_bytes, 1, 1, 1])
            };
            let ([ne0, ne1, ne2, ne3], [_, nb1, nb2, nb3]) =
                (placed.extents.map(|extent| extent as i64), placed.strides);
            tensors.push(match (placed.is_view, graph.is_bare(at)) {
                (true, _) => (
                    whole,
                    (api.view_4d)(
                        context.0,
                        whole,
                        ne0 * block_len as i64,
                        ne1,
                        ne2,
                        ne3,
                        nb1,
                        nb2,
                        nb3,
                        placed.offset,
                    ),
                ),
                (false, true) => (whole, whole),
                (false, false) => (whole, new(placed.extents)),
            });
        }
        let (ctx, name) = (context.0, graph.function);
        let arguments = Vec::from_iter(graph.arguments.iter().map(|&at| tensors[at].1));
        let result = match (&arguments[..], &graph.numbers[..]) {
            // A function of the weights alone converts them, and takes the type to convert to.
            (&[a], _) => api
                .function::<unsafe extern "C" fn(Handle, Handle, c_int) -> Handle>(name)
                .ok_or_else(missing)?(ctx, a, TYPE_F32),
            (&[a, b], _) => api
                .function::<unsafe extern "C" fn(Handle, Handle, Handle) -> Handle>(name)
                .ok_or_else(missing)?(ctx, a, b),
            (&[a, b, c], _) => api
                .function::<unsafe extern "C" fn(Handle, Handle, Handle, Handle) -> Handle>(name)
                .ok_or_else(missing)?(ctx, a, b, c),
            (&[q, k, v, mask, ref sinks @ ..], &[scale, max_bias, cap]) => {
                type Attend = unsafe extern "C" fn(
                    Handle,
                    Handle,
                    Handle,
                    Handle,
                    Handle,
                    f32,
                    f32,
                    f32,
                ) -> Handle;
                let result = api.function::<Attend>(name).ok_or_else(missing)?(
                    ctx, q, k, v, mask, scale, max_bias, cap,
                );
                if let &[sinks] = sinks {
                    api.function::<unsafe extern "C" fn(Handle, Handle)>(ADD_SINKS)
                        .ok_or_else(missing)?(result, sinks);
                }
                if let Some(set) =
                    api.function::<unsafe extern "C" fn(Handle, c_int) -> bool>("ggml_prec_set_acc")
                {
                    set(result, PRECISION_F32);
                } else if let Some(set) = api
                    .function::<unsafe extern "C" fn(Handle, c_int)>("ggml_flash_attn_ext_set_prec")
                {
                    set(result, PRECISION_F32);
                }
                result
            }
            _ => unreachable!("no operation has other arguments"),
        };
        if !graph.is_in_place() {
            tensors[OUTPUT].1 = result;
        }
        Ok(Built { context, tensors, result })
    }
}

/// # Safety
///
/// `kind` is one of ggml's buffer types.
unsafe fn allocate(api: &Api, kind: Handle, bytes: usize) -> Result<Owned, Failure> {
    // SAFETY: the caller's.
    match unsafe { (api.backend_buft_alloc_buffer)(kind, bytes) } {
        Handle::NULL => Err(Failure::no_memory(format_args!("ggml refused {bytes} bytes"))),
        buffer => Ok(Owned(buffer, api.backend_buffer_free)),
    }
}

/// # Safety
///
/// The tensor has no memory yet, and the buffer has room for it.
unsafe fn place(api: &Api, buffer: &Owned, tensor: Handle) -> Result<(), Failure> {
    // SAFETY: the caller's.
    succeeded(
        unsafe {
            (api.backend_tensor_alloc)(buffer.0, tensor, (api.backend_buffer_get_base)(buffer.0))
        },
        "placing a tensor",
    )
}

fn succeeded(status: c_int, doing: &str) -> Result<(), Failure> {
    match status {
        0 => Ok(()),
        -2 => Err(Failure::no_memory(format_args!("ggml found none while {doing}"))),
        _ => Err(Failure::Crashed(format!("ggml failed with status {status} while {doing}"))),
    }
}
