//! Reads the header of one GGUF file, and holds every count in it against the file's length.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qconform_reference::Scheme;

use super::error::Problem;
use super::{Tensor, fork};

/// Over all parts of a model.
pub(super) const MAX_TENSORS: u64 = 1 << 18;
const MAX_ENTRIES: u64 = 1 << 16;
const MAX_KEY_BYTES: u64 = 65_535;
const MAX_NAME_BYTES: u64 = 256;
const MAX_RANK: u64 = 8;
const MAX_NESTING: u64 = 8;
/// Strings and arrays inside arrays have to be walked one by one.
const MAX_WALKED_ITEMS: u64 = 1 << 24;

const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// Types that have no scheme, but whose size is known: id, name, bytes per element.
const OTHER_TYPES: [(u32, &str, u64); 4] =
    [(24, "i8", 1), (25, "i16", 2), (27, "i64", 8), (28, "f64", 8)];

/// What one file says of itself.
pub(super) struct Header {
    pub(super) file: Arc<PathBuf>,
    /// The length of the whole file.
    pub(super) len: u64,
    pub(super) keys: Keys,
    /// Their `bytes` are counted from the start of the data section.
    pub(super) tensors: Vec<Tensor>,
    /// Where the last tensor record ends.
    end: u64,
}

impl Header {
    pub(super) fn data_start(&self, alignment: u64) -> u64 {
        self.end.next_multiple_of(alignment)
    }

    pub(super) fn data_len(&self, alignment: u64) -> u64 {
        self.len.saturating_sub(self.data_start(alignment))
    }
}

/// The metadata that decides where tensors are. The rest is skipped.
#[derive(Default)]
pub(super) struct Keys {
    pub(super) alignment: Option<u64>,
    pub(super) split_no: Option<u64>,
    pub(super) split_count: Option<u64>,
    pub(super) split_tensors: Option<u64>,
}

pub(super) fn read(path: &Path) -> Result<Header, Problem> {
    // Asked before opening, because opening a named pipe would wait for a writer.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Problem::NotAFile);
    }
    let mut reader = Reader {
        file: BufReader::new(File::open(path)?),
        len: metadata.len(),
        at: 0,
        place: "the header".into(),
        walked: 0,
    };
    reader.signature()?;
    let tensor_count = reader.count("the tensor count", MAX_TENSORS)?;
    let entry_count = reader.count("the metadata count", MAX_ENTRIES)?;
    let keys = reader.metadata(entry_count)?;
    let file = Arc::new(path.to_owned());
    let tensors =
        (0..tensor_count).map(|index| reader.tensor(index, &file)).collect::<Result<_, _>>()?;
    Ok(Header { file, len: reader.len, keys, tensors, end: reader.at })
}

struct Reader {
    file: BufReader<File>,
    len: u64,
    at: u64,
    /// What is being read, for messages.
    place: String,
    walked: u64,
}

impl Reader {
    fn signature(&mut self) -> Result<(), Problem> {
        let magic = self.bytes()?;
        if &magic != b"GGUF" {
            return Err(Problem::Magic(magic));
        }
        match self.u32()? {
            2 | 3 => Ok(()),
            version if version != 0 && version & 0xffff == 0 => Err(Problem::BigEndian),
            version => Err(Problem::Version(version)),
        }
    }

    fn metadata(&mut self, entries: u64) -> Result<Keys, Problem> {
        let mut keys = Keys::default();
        for index in 0..entries {
            self.place = format!("metadata entry {index}");
            let key = self.string("the key's length", MAX_KEY_BYTES)?;
            if key.is_empty() {
                return Err(self.invalid("the key is empty".into()));
            }
            self.place = format!("metadata {:?}", key.chars().take(80).collect::<String>());
            let kind = self.u32()?;
            let slot = match key.as_str() {
                "general.alignment" => &mut keys.alignment,
                "split.no" => &mut keys.split_no,
                "split.count" => &mut keys.split_count,
                "split.tensors.count" => &mut keys.split_tensors,
                _ => {
                    self.skip_values(kind, 1, 0)?;
                    continue;
                }
            };
            if slot.replace(self.whole_number(kind)?).is_some() {
                return Err(self.invalid("the key appears twice".into()));
            }
            if keys.alignment.is_some_and(|bytes| bytes == 0 || bytes > u32::MAX.into()) {
                return Err(self.invalid("the alignment must be from 1 to 2^32 - 1".into()));
            }
        }
        Ok(keys)
    }

    fn whole_number(&mut self, kind: u32) -> Result<u64, Problem> {
        let number: i128 = match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(self.invalid(format!("expected an integer, found value type {kind}"))),
        };
        number.try_into().map_err(|_| self.invalid(format!("{number} is negative")))
    }

    fn skip_values(&mut self, kind: u32, count: u64, depth: u64) -> Result<(), Problem> {
        let size = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING | ARRAY => return self.walk_values(kind, count, depth),
            _ => return Err(self.invalid(format!("unknown value type {kind}"))),
        };
        self.skip(u128::from(count) * size)
    }

    fn walk_values(&mut self, kind: u32, count: u64, depth: u64) -> Result<(), Problem> {
        self.walked = self.walked.saturating_add(count);
        self.limit("the number of strings and arrays", self.walked, MAX_WALKED_ITEMS)?;
        for _ in 0..count {
            if kind == STRING {
                let len = self.u64()?;
                self.skip(len.into())?;
            } else {
                self.limit("the nesting of arrays", depth + 1, MAX_NESTING)?;
                let (kind, count) = (self.u32()?, self.u64()?);
                self.skip_values(kind, count, depth + 1)?;
            }
        }
        Ok(())
    }

    fn tensor(&mut self, index: u64, file: &Arc<PathBuf>) -> Result<Tensor, Problem> {
        self.place = format!("tensor record {index}");
        let name = self.string("the name's length", MAX_NAME_BYTES)?;
        self.place = format!("tensor {name:?}");
        let rank = self.u32()?.into();
        self.limit("the rank", rank, MAX_RANK)?;
        let dims = (0..rank).map(|_| self.u64()).collect::<Result<Vec<_>, _>>()?;
        let (type_id, offset) = (self.u32()?, self.u64()?);

        let scheme = Scheme::with_ggml_id(type_id);
        let other = OTHER_TYPES.iter().find(|(id, ..)| *id == type_id);
        let (type_name, block_len, block_bytes) = match (scheme, other) {
            (Some(s), _) => (s.name.into(), s.block_len as u64, s.block_bytes as u64),
            (None, Some(&(_, name, bytes))) => (name.into(), 1, bytes),
            (None, None) => (format!("type {type_id}"), 1, 0),
        };
        let cols = dims.first().copied().unwrap_or(1);
        if !cols.is_multiple_of(block_len) && !scheme.is_some_and(fork::may_be_reused) {
            return Err(self.invalid(format!(
                "a row of {cols} elements is not a whole number of {type_name} blocks of {block_len}"
            )));
        }
        let overflow = || self.invalid(format!("shape {dims:?} at offset {offset} overflows"));
        let rows = dims.iter().skip(1).try_fold(1, |rows, &dim| dim.checked_mul(rows));
        let rows = rows.ok_or_else(overflow)?;
        let blocks = cols.checked_mul(rows).ok_or_else(overflow)? / block_len;
        let size = blocks.checked_mul(block_bytes).ok_or_else(overflow)?;
        let bytes = offset..offset.checked_add(size).ok_or_else(overflow)?;
        let blocks = if scheme.is_some() { blocks } else { 0 };
        Ok(Tensor { name, dims, type_name, scheme, cols, rows, blocks, file: file.clone(), bytes })
    }

    fn string(&mut self, what: &'static str, limit: u64) -> Result<String, Problem> {
        let len = self.count(what, limit)?;
        self.advance(len.into())?;
        let mut bytes = vec![0; len as usize];
        self.file.read_exact(&mut bytes)?;
        String::from_utf8(bytes).map_err(|_| self.invalid("the name is not UTF-8".into()))
    }

    fn count(&mut self, what: &'static str, limit: u64) -> Result<u64, Problem> {
        let count = self.u64()?;
        self.limit(what, count, limit).map(|()| count)
    }

    fn u32(&mut self) -> Result<u32, Problem> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, Problem> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        self.advance(N as u128)?;
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn skip(&mut self, bytes: u128) -> Result<(), Problem> {
        self.advance(bytes)?;
        Ok(self.file.seek_relative(bytes as i64)?)
    }

    /// Accounts for the next `needed` bytes, if the file has them.
    fn advance(&mut self, needed: u128) -> Result<(), Problem> {
        let (at, len) = (self.at, self.len);
        if needed > (len - at).into() {
            return Err(Problem::Truncated { place: self.place.clone(), at, needed, len });
        }
        self.at += needed as u64;
        Ok(())
    }

    fn limit(&self, what: &'static str, found: u64, limit: u64) -> Result<(), Problem> {
        if found > limit {
            let place = self.place.clone();
            return Err(Problem::Limit { place, at: self.at, what, found, limit });
        }
        Ok(())
    }

    fn invalid(&self, cause: String) -> Problem {
        Problem::Invalid { place: self.place.clone(), at: self.at, cause }
    }
}
