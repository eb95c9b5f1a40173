//! Runs one launch on wgpu's queue.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use wgpu::{BufferUsages as Usages, MapMode, PollType};

use super::{Pipeline, Wgpu};
use crate::backend::content::{Content, Piece};
use crate::backend::session::Dispatch;
use crate::backend::slots::Slots;
use crate::backend::{Failure, Home};

/// Repeats a buffer's first word throughout. wgpu itself can fill only with zeros.
pub(super) const FILLER: &str = "
@group(0) @binding(0) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let word = words[0];
    for (var i = id.x + 1u; i < arrayLength(&words); i += groups.x * 128u) {
        words[i] = word;
    }
}";
/// Sixteen words for each invocation.
const FILL_BYTES_PER_GROUP: usize = 128 * 16 * 4;
const RECEIPT_BYTES: usize = size_of::<u64>();

pub(in crate::backend) struct Workspace {
    /// What the last launch returned. A view must go before its buffer is unmapped.
    views: Vec<Option<wgpu::BufferView>>,
    mapped: Vec<wgpu::Buffer>,
    slots: Slots<Slot>,
    receipt: Receipt,
}

/// A number that changes with each launch, and is copied by its last command. On Metal wgpu does
/// not report a launch that was aborted, and the buffers would be judged as the last one left them.
struct Receipt {
    number: u64,
    sent: wgpu::Buffer,
    returned: wgpu::Buffer,
}

/// Unless launches are staged, these are one buffer.
struct Slot {
    upload: wgpu::Buffer,
    bound: wgpu::Buffer,
    download: wgpu::Buffer,
}

impl Workspace {
    pub(super) fn new(wgpu: &Wgpu) -> Self {
        let bytes = RECEIPT_BYTES as u64;
        let receipt = Receipt {
            number: 0,
            sent: create(wgpu, bytes, Usages::MAP_WRITE | Usages::COPY_SRC),
            returned: create(wgpu, bytes, Usages::MAP_READ | Usages::COPY_DST),
        };
        Self { views: Vec::new(), mapped: Vec::new(), slots: Slots::default(), receipt }
    }

    pub(super) fn run(
        &mut self,
        wgpu: &Wgpu,
        pipeline: &Pipeline,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&[u8]>, Failure> {
        self.views.clear();
        self.mapped.drain(..).for_each(|buffer| buffer.unmap());
        let make = |capacity| Ok(Slot::new(wgpu, capacity as u64));
        let host_copies = if wgpu.filler.is_some() { 2 } else { 1 };
        let slots =
            self.slots.assign(&dispatch.contents, wgpu.limits.buffer_bytes, host_copies, make)?;
        let pairs = || slots.iter().zip(&dispatch.contents);

        let uploads = pairs().map(|(slot, content)| (&slot.upload, content.bytes + 4));
        let uploads = uploads.chain([(&self.receipt.sent, RECEIPT_BYTES)]);
        map(wgpu, MapMode::Write, uploads, &PollType::Poll)?;
        let mut encoder = wgpu.device.create_command_encoder(&Default::default());
        for (slot, content) in pairs() {
            slot.send(wgpu, content, &mut encoder)?;
        }

        let bound = pairs().map(|(slot, content)| (&slot.bound, content.bound)).collect::<Vec<_>>();
        let immediates = dispatch.scalars(Home::Push, pipeline.immediate_bytes);
        let immediates = &immediates[..pipeline.immediate_bytes];
        pipeline.encode(wgpu, &mut encoder, &bound, immediates, dispatch.groups);

        let returned = || pairs().filter(|(_, content)| content.returned > 0);
        for (slot, content) in returned().filter(|_| wgpu.filler.is_some()) {
            encoder.copy_buffer_to_buffer(&slot.bound, 0, &slot.download, 0, content.bytes as u64);
        }
        self.receipt.send(&mut encoder)?;
        let submission_index = wgpu.queue.submit([encoder.finish()]);
        let downloads = returned().map(|(slot, content)| (&slot.download, content.bytes));
        let downloads = downloads.chain([(&self.receipt.returned, RECEIPT_BYTES)]);
        map(wgpu, MapMode::Read, downloads, &PollType::Wait { submission_index, timeout: None })?;
        self.mapped.extend(returned().map(|(slot, _)| slot.download.clone()));
        self.receipt.check()?;

        for (slot, content) in pairs() {
            let view = || slot.download.get_mapped_range(..content.bytes as u64);
            self.views.push((content.returned > 0).then(view).transpose().map_err(crashed)?);
        }
        let views = self.views.iter().map(|view| view.as_deref().unwrap_or_default());
        Ok(views.zip(&dispatch.contents).map(|(view, content)| &view[..content.returned]).collect())
    }
}

impl Receipt {
    /// Writes the next number to the mapped `sent`, and encodes its copy.
    fn send(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<(), Failure> {
        self.number += 1;
        self.sent
            .get_mapped_range_mut(..)
            .map_err(crashed)?
            .copy_from_slice(&self.number.to_le_bytes());
        self.sent.unmap();
        encoder.copy_buffer_to_buffer(&self.sent, 0, &self.returned, 0, RECEIPT_BYTES as u64);
        Ok(())
    }

    /// Fails unless the mapped `returned` holds the number.
    fn check(&self) -> Result<(), Failure> {
        let arrived =
            *self.returned.get_mapped_range(..).map_err(crashed)? == self.number.to_le_bytes();
        self.returned.unmap();
        match arrived {
            true => Ok(()),
            false => {
                Err(Failure::Crashed("the launch was aborted: its last command did not run".into()))
            }
        }
    }
}

fn create(wgpu: &Wgpu, size: u64, usage: Usages) -> wgpu::Buffer {
    wgpu.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// Maps the start of each buffer.
fn map<'b>(
    wgpu: &Wgpu,
    mode: MapMode,
    buffers: impl Iterator<Item = (&'b wgpu::Buffer, usize)>,
    poll: &PollType,
) -> Result<(), Failure> {
    let (done, results) = mpsc::channel();
    for (buffer, bytes) in buffers {
        let done = done.clone();
        buffer.map_async(mode, ..bytes as u64, move |result| done.send(result).unwrap_or(()));
    }
    drop(done);
    wgpu.device.poll(poll.clone()).map_err(crashed)?;
    // Whichever lane polls first runs the callbacks, perhaps after this poll has returned.
    loop {
        match results.recv_timeout(Duration::from_millis(1)) {
            Ok(result) => result.map_err(crashed)?,
            Err(RecvTimeoutError::Timeout) => {
                wgpu.device.poll(PollType::Poll).map_err(crashed)?;
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

fn crashed(error: impl std::fmt::Display) -> Failure {
    Failure::Crashed(format!("wgpu reported: {error}"))
}

impl Slot {
    fn new(wgpu: &Wgpu, capacity: u64) -> Self {
        let create = |size, usage| create(wgpu, size, usage);
        let bindable = Usages::STORAGE | Usages::UNIFORM;
        if wgpu.filler.is_none() {
            let bound = create(capacity + 4, bindable | Usages::MAP_READ | Usages::MAP_WRITE);
            return Self { upload: bound.clone(), download: bound.clone(), bound };
        }
        Self {
            upload: create(capacity + 4, Usages::MAP_WRITE | Usages::COPY_SRC),
            bound: create(capacity, bindable | Usages::COPY_SRC | Usages::COPY_DST),
            download: create(capacity, Usages::MAP_READ | Usages::COPY_DST),
        }
    }

    /// Writes the mapped upload buffer, and encodes what makes the bound one hold `content`.
    fn send(
        &self,
        wgpu: &Wgpu,
        content: &Content<'_>,
        encoder: &mut wgpu::CommandEncoder,
    ) -> Result<(), Failure> {
        let end = content.bytes as u64;
        let mut view = self.upload.get_mapped_range_mut(..end + 4).map_err(crashed)?;
        let mut put = |at: usize, run: &[u8]| view.slice(at..at + run.len()).copy_from_slice(run);
        if let Some(filler) = &wgpu.filler {
            let pieces = content.pieces();
            if pieces.iter().any(|piece| matches!(piece, Piece::Fill(_))) {
                put(content.bytes, &content.fill.to_le_bytes());
                encoder.copy_buffer_to_buffer(&self.upload, end, &self.bound, 0, 4);
                let groups = content.bytes.div_ceil(FILL_BYTES_PER_GROUP).min(65_535) as u32;
                filler.encode(wgpu, encoder, &[(&self.bound, content.bytes)], &[], [groups, 1, 1]);
            }
            for piece in pieces {
                if let Piece::Upload(range) = piece {
                    let (at, bytes) = (range.start as u64, range.len() as u64);
                    encoder.copy_buffer_to_buffer(&self.upload, at, &self.bound, at, bytes);
                    content.emit(range, &mut put);
                }
            }
        } else {
            content.emit(0..content.bytes, put);
        }
        drop(view);
        self.upload.unmap();
        Ok(())
    }
}

impl Pipeline {
    /// Encodes a dispatch. Item `n` of `buffers` is what binding `n` gets, and how many bytes of it.
    fn encode(
        &self,
        wgpu: &Wgpu,
        encoder: &mut wgpu::CommandEncoder,
        buffers: &[(&wgpu::Buffer, usize)],
        immediates: &[u8],
        [x, y, z]: [u32; 3],
    ) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.raw);
        if let Some(layout) = &self.layout {
            let entry = |&index: &usize| {
                let (buffer, bytes) = buffers[index];
                let size = wgpu::BufferSize::new(bytes as u64);
                let range = wgpu::BufferBinding { buffer, offset: 0, size };
                wgpu::BindGroupEntry {
                    binding: index as u32,
                    resource: wgpu::BindingResource::Buffer(range),
                }
            };
            let entries = &self.used.iter().map(entry).collect::<Vec<_>>();
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries };
            pass.set_bind_group(0, &wgpu.device.create_bind_group(&descriptor), &[]);
        }
        if !immediates.is_empty() {
            pass.set_immediates(0, immediates);
        }
        pass.dispatch_workgroups(x, y, z);
    }
}
