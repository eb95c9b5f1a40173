//! Images over buffers, through which kernels for mobile GPUs read their operands.

use std::ptr;

use opencl3::context::Context;
use opencl3::memory::{
    CL_FLOAT, CL_HALF_FLOAT, CL_MEM_OBJECT_IMAGE1D_BUFFER, CL_MEM_READ_WRITE, CL_R, CL_RG, CL_RGBA,
    CL_SIGNED_INT8, CL_SIGNED_INT16, CL_SIGNED_INT32, CL_UNSIGNED_INT8, CL_UNSIGNED_INT16,
    CL_UNSIGNED_INT32, Image,
};
use opencl3::types::{cl_image_desc, cl_image_format, cl_mem};

use super::reported;
use crate::backend::Failure;
use crate::source::{Pixel, PixelKind};

/// The pixel of an image that no invocation will read.
pub(super) const ANY_PIXEL: Pixel = Pixel { channels: 4, bits: 32, kind: PixelKind::Unsigned };

/// An image over the first `bytes` of a buffer.
pub(super) fn over(
    context: &Context,
    buffer: cl_mem,
    bytes: usize,
    pixel: Pixel,
) -> Result<Image, Failure> {
    let format = cl_image_format {
        image_channel_order: match pixel.channels {
            1 => CL_R,
            2 => CL_RG,
            _ => CL_RGBA,
        },
        image_channel_data_type: match (pixel.kind, pixel.bits) {
            (PixelKind::Float, 16) => CL_HALF_FLOAT,
            (PixelKind::Float, _) => CL_FLOAT,
            (PixelKind::Signed, 8) => CL_SIGNED_INT8,
            (PixelKind::Signed, 16) => CL_SIGNED_INT16,
            (PixelKind::Signed, _) => CL_SIGNED_INT32,
            (PixelKind::Unsigned, 8) => CL_UNSIGNED_INT8,
            (PixelKind::Unsigned, 16) => CL_UNSIGNED_INT16,
            (PixelKind::Unsigned, _) => CL_UNSIGNED_INT32,
        },
    };
    let description = cl_image_desc {
        image_type: CL_MEM_OBJECT_IMAGE1D_BUFFER,
        image_width: bytes / pixel.bytes(),
        image_height: 0,
        image_depth: 0,
        image_array_size: 0,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer,
    };
    // SAFETY: both structures outlive the call, and the buffer holds all the pixels.
    unsafe { Image::create(context, CL_MEM_READ_WRITE, &format, &description, ptr::null_mut()) }
        .map_err(|error| {
            Failure::Unsupported(format!(
                "the device has no {} images over buffers: {}",
                pixel.name(),
                reported(&error)
            ))
        })
}
