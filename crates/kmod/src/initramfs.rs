//! Reads an initramfs: cpio archives in a row, each plain or compressed, with padding between.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read},
};

use crate::compression::{Compression, MAX_UNPACKED_BYTES};

const MAX_IMAGE_BYTES: u64 = 8 << 30;
const MAX_MEMBERS: usize = 500_000;
const MAX_NAME_BYTES: u32 = 4096;
const HEADER_BYTES: usize = 110;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Member {
    Directory,
    Link(String),
    /// The content, if it was asked for.
    File(Option<Vec<u8>>),
}

/// Members by absolute path. A later one replaces an earlier one.
pub type Members = BTreeMap<String, Member>;

/// Lists every member, and keeps the content of the files that are `wanted`.
pub fn read(mut image: impl BufRead, wanted: &dyn Fn(&str) -> bool) -> io::Result<Members> {
    let mut members = Members::new();
    let mut budget = MAX_IMAGE_BYTES;
    while skip_padding(&mut image)? {
        let mut magic = Vec::new();
        image.by_ref().take(6).read_to_end(&mut magic)?;
        let part = magic.as_slice().chain(&mut image);
        if magic.starts_with(b"07070") {
            read_archive(part, wanted, &mut members)?;
            continue;
        }
        let compression = Compression::of(&magic).ok_or_else(|| {
            io::Error::other("a part is neither cpio nor packed with gzip, xz or zstd")
        })?;
        let mut unpacked = BufReader::new(compression.decoder(part)?.take(budget));
        while skip_padding(&mut unpacked)? {
            read_archive(&mut unpacked, wanted, &mut members)?;
        }
        budget = unpacked.get_ref().limit();
        if budget == 0 {
            return Err(io::Error::other("it unpacks to more than 8 GiB"));
        }
    }
    Ok(members)
}

/// Whether anything follows the padding.
fn skip_padding(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = input.fill_buf()?;
        match buffer.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffer.is_empty()),
            zeros => input.consume(zeros),
        }
    }
}

fn read_archive(
    mut input: impl Read,
    wanted: &dyn Fn(&str) -> bool,
    members: &mut Members,
) -> io::Result<()> {
    // Of several hard links only the last carries the content.
    let mut earlier_links: BTreeMap<u32, Vec<String>> = BTreeMap::new();
    let mut kept_bytes = 0;
    loop {
        let header = checked_header(&mut input)?;
        let mut reader = cpio::NewcReader::new(header.as_slice().chain(&mut input))?;
        let entry = reader.entry().clone();
        if entry.is_trailer() {
            return reader.finish().map(drop);
        }
        let path = format!("/{}", entry.name().trim_start_matches("./").trim_matches('/'));
        let kind = entry.mode() & 0o170_000;
        let mut paths = vec![path];
        if kind == 0o100_000 && entry.nlink() > 1 {
            let earlier = earlier_links.entry(entry.ino()).or_default();
            match entry.file_size() {
                0 => earlier.push(paths[0].clone()),
                _ => paths.append(earlier),
            }
        }
        let keep = kind == 0o120_000 || paths.iter().any(|path| wanted(path));
        let mut content = Vec::new();
        if keep {
            kept_bytes += u64::from(entry.file_size()) * paths.len() as u64;
            if kept_bytes > MAX_UNPACKED_BYTES {
                return Err(io::Error::other("its modules and settings exceed 1 GiB"));
            }
            reader.read_to_end(&mut content)?;
        }
        reader.finish()?;
        let member = match kind {
            0o040_000 => Member::Directory,
            0o120_000 => Member::Link(String::from_utf8_lossy(&content).into_owned()),
            _ => Member::File(keep.then_some(content)),
        };
        members.extend(paths.into_iter().map(|path| (path, member.clone())));
        if members.len() > MAX_MEMBERS {
            return Err(io::Error::other("it has more than 500,000 members"));
        }
    }
}

/// The cpio crate allocates whatever name length a header states.
fn checked_header(input: &mut impl Read) -> io::Result<[u8; HEADER_BYTES]> {
    let mut header = [0; HEADER_BYTES];
    input.read_exact(&mut header)?;
    let name_length = std::str::from_utf8(&header[94..102])
        .ok()
        .and_then(|digits| u32::from_str_radix(digits, 16).ok());
    match name_length {
        Some(1..=MAX_NAME_BYTES) => Ok(header),
        _ => Err(io::Error::other("a cpio header is damaged")),
    }
}
