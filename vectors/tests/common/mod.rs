//! Writes small GGUF files, right or wrong.

/// A GGUF file in the making. Tensor data is laid out as ggml does it.
pub struct Gguf {
    pub version: u32,
    pub alignment: usize,
    entries: Vec<Vec<u8>>,
    records: Vec<Vec<u8>>,
    data: Vec<u8>,
}

pub fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl Gguf {
    pub fn new() -> Self {
        Self { version: 3, alignment: 32, entries: vec![], records: vec![], data: vec![] }
    }

    pub fn entry(mut self, key: &str, kind: u32, value: &[u8]) -> Self {
        self.entries.push([&string(key)[..], &kind.to_le_bytes(), value].concat());
        self
    }

    pub fn aligned(self, alignment: u32) -> Self {
        let file = self.entry("general.alignment", 4, &alignment.to_le_bytes());
        Self { alignment: alignment as usize, ..file }
    }

    pub fn part(self, no: u16, count: u16, tensors: i32) -> Self {
        self.entry("split.no", 2, &no.to_le_bytes())
            .entry("split.count", 2, &count.to_le_bytes())
            .entry("split.tensors.count", 5, &tensors.to_le_bytes())
    }

    pub fn tensor(mut self, name: &str, dims: &[u64], type_id: u32, data: &[u8]) -> Self {
        let offset = self.data.len().next_multiple_of(self.alignment);
        self.data.resize(offset, 0);
        self.data.extend(data);
        self.record(name, dims, type_id, offset as u64)
    }

    /// A tensor record with no data of its own.
    pub fn record(mut self, name: &str, dims: &[u64], type_id: u32, offset: u64) -> Self {
        let mut record = string(name);
        record.extend((dims.len() as u32).to_le_bytes());
        record.extend(dims.iter().flat_map(|dim| dim.to_le_bytes()));
        record.extend(type_id.to_le_bytes());
        record.extend(offset.to_le_bytes());
        self.records.push(record);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut file = b"GGUF".to_vec();
        file.extend(self.version.to_le_bytes());
        file.extend((self.records.len() as u64).to_le_bytes());
        file.extend((self.entries.len() as u64).to_le_bytes());
        file.extend(self.entries.concat());
        file.extend(self.records.concat());
        file.resize(file.len().next_multiple_of(self.alignment), 0);
        file.extend(&self.data);
        file
    }
}
