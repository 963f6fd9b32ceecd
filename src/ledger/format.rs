//! One shard as bytes: gzip of JSON. Every later release must go on reading each format that has been written.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, BufWriter, Read};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::model::Time;
use crate::model::digest::Key;
use crate::model::extras::Extras;
use crate::model::record::Record;

/// The format that this release writes.
pub const FORMAT: u32 = 1;
/// What fits in a Secret.
pub const MAX_BYTES: usize = (1 << 20) - 1024;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
/// An older shard would replay changes that everyone has forgotten.
pub const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// The records of some namespaces, with the key that their MACs were made with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    /// The key.
    pub key: Key,
    /// When it was written.
    pub written_at: Time,
    /// The records.
    pub records: Vec<Record>,
}

/// Why a shard cannot be used. It quotes nothing, since a shard holds a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Distrust {
    /// It is not a shard, or has been damaged.
    #[error("it is corrupt")]
    Corrupt,
    /// A later release wrote it.
    #[error("it has format {0}, and this release reads format {FORMAT}")]
    Format(u32),
    /// It is past [`MAX_AGE`].
    #[error("it is older than 7 days")]
    Old,
}

#[derive(Serialize, Deserialize)]
struct Stored<R, X> {
    format: u32,
    key: String,
    written_at: Time,
    records: Vec<R>,
    #[serde(default)]
    extras: X,
}

/// Packs a shard.
pub fn encode<'a>(key: &Key, written_at: Time, records: impl Iterator<Item = &'a Record>) -> io::Result<Vec<u8>> {
    encode_with(key, written_at, records.collect(), &Extras::default())
}

fn encode_with(key: &Key, written_at: Time, records: Vec<&Record>, extras: &Extras) -> io::Result<Vec<u8>> {
    let stored = Stored { format: FORMAT, key: STANDARD.encode(key.0), written_at, records, extras };
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(3)));
    serde_json::to_writer(&mut writer, &stored)?;
    writer.into_inner()?.finish()
}

/// Packs a shard so that it fits, by leaving out its largest namespaces. Returns those too.
pub(crate) fn encode_fitting(
    key: &Key,
    written_at: Time,
    mut records: Vec<Record>,
    mut extras: Extras,
) -> io::Result<(Vec<u8>, Vec<Arc<str>>)> {
    let mut left_out = Vec::new();
    loop {
        let packed = encode_with(key, written_at, records.iter().collect(), &extras)?;
        if packed.len() <= MAX_BYTES {
            return Ok((packed, left_out));
        }
        let Some(largest) = largest_namespace(&records, &extras) else { return Ok((packed, left_out)) };
        let gone: BTreeSet<Arc<str>> = records.extract_if(.., |it| it.namespace == largest).map(|it| it.uid).collect();
        extras.workloads.retain(|extra| !gone.contains(&extra.uid));
        extras.jobs.retain(|job| job.namespace != largest);
        left_out.push(largest);
    }
}

/// Goes by a rough count of bytes.
fn largest_namespace(records: &[Record], extras: &Extras) -> Option<Arc<str>> {
    const ENTRY_BYTES: usize = 40;
    let mut sizes: BTreeMap<&Arc<str>, usize> = BTreeMap::new();
    for record in records {
        let edges: usize = record.edges.iter().map(|edge| ENTRY_BYTES + edge.source.name.len()).sum();
        *sizes.entry(&record.namespace).or_default() += ENTRY_BYTES + record.name.len() + edges;
    }
    for job in &extras.jobs {
        *sizes.entry(&job.namespace).or_default() += job.manifest.to_string().len();
    }
    sizes.into_iter().max_by_key(|(_, size)| *size).map(|(name, _)| name.clone())
}

/// Unpacks a shard, whatever its age.
pub fn decode(bytes: &[u8]) -> Result<Shard, Distrust> {
    decode_with_extras(bytes).map(|(shard, _)| shard)
}

/// Unpacks a shard and what it holds beside its records, whatever its age.
pub fn decode_with_extras(bytes: &[u8]) -> Result<(Shard, Extras), Distrust> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }

    let unpacked = || BufReader::new(GzDecoder::new(bytes).take(MAX_UNPACKED_BYTES));
    let stored =
        serde_json::from_reader(unpacked()).ok().filter(|stored: &Stored<Record, Extras>| stored.format == FORMAT);
    let Some(Stored { key, written_at, mut records, extras, .. }) = stored else {
        let format = serde_json::from_reader(unpacked()).map_or(FORMAT, |header: Header| header.format);
        return Err(if format == FORMAT { Distrust::Corrupt } else { Distrust::Format(format) });
    };
    let key = STANDARD.decode(key).ok().and_then(|key| key.try_into().ok()).ok_or(Distrust::Corrupt)?;
    for record in &mut records {
        record.edges.sort_by(|a, b| a.source.cmp(&b.source));
        record.edges.dedup_by(|a, b| a.source == b.source);
    }
    Ok((Shard { key: Key(key), written_at, records }, extras))
}

/// Unpacks a shard that is to be acted on.
pub fn decode_trusted(bytes: &[u8], now: Time) -> Result<Shard, Distrust> {
    decode_trusted_with_extras(bytes, now).map(|(shard, _)| shard)
}

pub(crate) fn decode_trusted_with_extras(bytes: &[u8], now: Time) -> Result<(Shard, Extras), Distrust> {
    let (shard, extras) = decode_with_extras(bytes)?;
    if now - shard.written_at > MAX_AGE { Err(Distrust::Old) } else { Ok((shard, extras)) }
}
