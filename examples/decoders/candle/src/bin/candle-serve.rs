//! candle's quantised matrix product on the CPU, as a program that stays. `docs/protocol.md` has the protocol.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::ops::Range;

use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{Device, Module, Tensor};
use memmap2::MmapMut;
use serde::Deserialize;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Job {
    op: String,
    scheme: String,
}

#[derive(Deserialize)]
struct Launch {
    launch: u64,
    file: String,
    arrays: HashMap<String, Array>,
}

#[derive(Deserialize)]
struct Array {
    shape: Vec<usize>,
    offset: usize,
}

impl Array {
    fn bytes(&self, item_bytes: usize) -> Range<usize> {
        self.offset..self.offset + item_bytes * self.shape.iter().product::<usize>()
    }
}

fn main() -> Result<()> {
    let mut requests = std::io::stdin().lines();
    let job: Job = serde_json::from_str(&requests.next().ok_or("there is no job")??)?;
    let is_product = ["mat_vec", "mat_mul"].contains(&job.op.as_str());
    let Some(dtype) = candle_decode::dtype(&job.scheme).filter(|_| is_product) else {
        println!("{}", json!({ "unsupported": format!("no {} of {}", job.op, job.scheme) }));
        return Ok(());
    };
    println!("{}", json!({ "ready": 1 }));
    for request in requests {
        let launch: Launch = serde_json::from_str(&request?)?;
        match multiply(dtype, &launch) {
            Ok(()) => println!("{}", json!({ "done": launch.launch })),
            Err(error) => println!("{}", json!({ "error": error.to_string() })),
        }
    }
    Ok(())
}

fn multiply(dtype: GgmlDType, launch: &Launch) -> Result<()> {
    let file = File::options().read(true).write(true).open(&launch.file)?;
    // SAFETY: qconform leaves the file alone until it has the reply.
    let mut memory = unsafe { MmapMut::map_mut(&file)? };
    let [src, x, dst] = ["src", "x", "dst"].map(|name| &launch.arrays[name]);
    let (rows, cols) = (src.shape[0], x.shape[x.shape.len() - 1]);

    let blocks = QStorage::from_data(memory[src.bytes(1)].into(), &Device::Cpu, dtype)?;
    let weights = QMatMul::from_qtensor(QTensor::new(blocks, (rows, cols))?)?;
    let x: &[f32] = bytemuck::cast_slice(&memory[x.bytes(4)]);
    let x = Tensor::from_slice(x, (x.len() / cols, cols), &Device::Cpu)?;
    let result = weights.forward(&x)?.flatten_all()?.to_vec1::<f32>()?;
    memory[dst.bytes(4)].copy_from_slice(bytemuck::cast_slice(&result));
    Ok(())
}
