//! Decodes GGUF blocks with candle: blocks on standard input, little-endian f32 on standard output.

use std::io::{Read, Write};

use candle_core::quantized::{QStorage, QTensor};
use candle_core::{Device, Result, bail};

fn main() -> Result<()> {
    let scheme = std::env::args().nth(1).unwrap_or_default();
    let Some(dtype) = candle_decode::dtype(&scheme) else {
        bail!("candle has no decoder for `{scheme}`")
    };
    let mut blocks = Vec::new();
    std::io::stdin().read_to_end(&mut blocks)?;

    let elements = blocks.len() / dtype.type_size() * dtype.block_size();
    let storage = QStorage::from_data(blocks.as_slice().into(), &Device::Cpu, dtype)?;
    let values = QTensor::new(storage, elements)?.dequantize(&Device::Cpu)?.to_vec1::<f32>()?;

    let bytes: Vec<[u8; 4]> = values.into_iter().map(f32::to_le_bytes).collect();
    Ok(std::io::stdout().write_all(bytes.as_flattened())?)
}
