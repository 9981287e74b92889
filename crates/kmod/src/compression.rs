//! The compressions that kernels, modules and initramfs images come in.

use std::{
    borrow::Cow,
    io::{self, BufRead, Read},
};

/// No module or kernel unpacks to more than this.
pub const MAX_UNPACKED_BYTES: u64 = 1 << 30;
const MAX_XZ_MEMORY: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    pub const ALL: [Self; 3] = [Self::Gzip, Self::Xz, Self::Zstd];

    pub fn magic(self) -> &'static [u8] {
        match self {
            Self::Gzip => b"\x1f\x8b\x08",
            Self::Xz => b"\xfd7zXZ\0",
            Self::Zstd => b"\x28\xb5\x2f\xfd",
        }
    }

    pub fn of(bytes: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|compression| bytes.starts_with(compression.magic()))
    }

    /// Decodes one stream, and leaves what follows it in `input`.
    pub fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(MAX_XZ_MEMORY, 0)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
        })
    }
}

/// The bytes themselves if they are not compressed.
pub fn unpack(bytes: &[u8]) -> io::Result<Cow<'_, [u8]>> {
    let Some(compression) = Compression::of(bytes) else { return Ok(Cow::Borrowed(bytes)) };
    let mut unpacked = Vec::new();
    compression.decoder(bytes)?.take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut unpacked)?;
    if unpacked.len() as u64 > MAX_UNPACKED_BYTES {
        return Err(io::Error::other("it unpacks to more than 1 GiB"));
    }
    Ok(Cow::Owned(unpacked))
}
