//! Decodes GGUF blocks with candle: blocks on standard input, little-endian f32 on standard output.

use std::io::{Read, Write};

use candle_core::quantized::{GgmlDType, QStorage, QTensor};
use candle_core::{Device, Result, bail};

fn main() -> Result<()> {
    let scheme = std::env::args().nth(1).unwrap_or_default();
    let dtype = match scheme.as_str() {
        "f32" => GgmlDType::F32,
        "f16" => GgmlDType::F16,
        "bf16" => GgmlDType::BF16,
        "q4_0" => GgmlDType::Q4_0,
        "q4_1" => GgmlDType::Q4_1,
        "q5_0" => GgmlDType::Q5_0,
        "q5_1" => GgmlDType::Q5_1,
        "q8_0" => GgmlDType::Q8_0,
        "q8_1" => GgmlDType::Q8_1,
        "q2_k" => GgmlDType::Q2K,
        "q3_k" => GgmlDType::Q3K,
        "q4_k" => GgmlDType::Q4K,
        "q5_k" => GgmlDType::Q5K,
        "q6_k" => GgmlDType::Q6K,
        "q8_k" => GgmlDType::Q8K,
        _ => bail!("candle has no decoder for `{scheme}`"),
    };
    let mut blocks = Vec::new();
    std::io::stdin().read_to_end(&mut blocks)?;

    let elements = blocks.len() / dtype.type_size() * dtype.block_size();
    let storage = QStorage::from_data(blocks.as_slice().into(), &Device::Cpu, dtype)?;
    let values = QTensor::new(storage, elements)?.dequantize(&Device::Cpu)?.to_vec1::<f32>()?;

    let bytes: Vec<[u8; 4]> = values.into_iter().map(f32::to_le_bytes).collect();
    Ok(std::io::stdout().write_all(bytes.as_flattened())?)
}
