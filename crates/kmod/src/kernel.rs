//! What the kernel itself exports, from `Module.symvers` or from the boot image.

use std::collections::BTreeMap;

use object::{Object, ObjectSection};

use crate::{
    Export,
    compression::{self, Compression},
    elf::{Elf, c_string},
};

/// Compressed data can imitate a magic number; a real image has few such places before its own.
const MAX_PAYLOAD_GUESSES: usize = 16;

pub type Exports = BTreeMap<String, Export>;

#[derive(Debug, thiserror::Error)]
pub enum BadKernel {
    #[error("it holds no ELF kernel packed with gzip, xz or zstd")]
    NoPayload,
    #[error("its table of exported symbols has a layout that ofedup does not know")]
    UnknownLayout,
    #[error("line {0} is not a row of Module.symvers")]
    BadRow(usize),
}

/// Every row of a `Module.symvers`, in any of its three layouts: symbol, owner, export.
pub fn symvers_rows(text: &str) -> impl Iterator<Item = Result<(&str, &str, Export), BadKernel>> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).map(|(number, line)| {
        let mut fields = line.split('\t');
        let fields: [Option<&str>; 5] = std::array::from_fn(|_| fields.next());
        let (crc, symbol, owner, kind, namespace) = match fields {
            [Some(crc), Some(symbol), namespace, Some(owner), Some(kind)]
                if kind.starts_with("EXPORT_") && !owner.starts_with("EXPORT_") =>
            {
                (crc, symbol, owner, kind, namespace)
            }
            [Some(crc), Some(symbol), Some(owner), Some(kind), namespace] => {
                (crc, symbol, owner, kind, namespace)
            }
            _ => return Err(BadKernel::BadRow(number)),
        };
        let crc = u32::from_str_radix(crc.trim_start_matches("0x"), 16)
            .map_err(|_| BadKernel::BadRow(number))?;
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).map(str::to_owned);
        Ok((
            symbol,
            owner,
            Export { crc: (crc != 0).then_some(crc), gpl_only: kind.ends_with("_GPL"), namespace },
        ))
    })
}

pub fn exports_from_symvers(text: &str) -> Result<Exports, BadKernel> {
    symvers_rows(text)
        .filter(|row| !matches!(row, Ok((_, owner, _)) if *owner != "vmlinux"))
        .map(|row| row.map(|(symbol, _, export)| (symbol.to_owned(), export)))
        .collect()
}

/// The ELF inside a `vmlinuz` has no symbol table, but keeps the tables that the loader uses.
pub fn exports_from_image(image: &[u8]) -> Result<Exports, BadKernel> {
    if image.starts_with(b"\x7fELF") {
        return exports_from_elf(image);
    }
    let mut starts: Vec<usize> = Compression::ALL
        .into_iter()
        .flat_map(|compression| {
            memchr::memmem::find_iter(image, compression.magic()).take(MAX_PAYLOAD_GUESSES)
        })
        .collect();
    starts.sort_unstable();
    let payload = starts
        .into_iter()
        .filter_map(|start| compression::unpack(&image[start..]).ok())
        .find(|payload| payload.starts_with(b"\x7fELF"));
    exports_from_elf(&payload.ok_or(BadKernel::NoPayload)?)
}

/// How one `struct kernel_symbol` is laid out: value, name and, from Linux 5.4, namespace.
#[derive(Clone, Copy)]
struct Layout {
    fields: usize,
    /// Each field is a 32-bit offset from itself, and not a pointer.
    relative: bool,
}

fn exports_from_elf(bytes: &[u8]) -> Result<Exports, BadKernel> {
    let elf = Elf::parse(bytes).map_err(|_| BadKernel::NoPayload)?;
    let read = |layout| {
        let mut exports = read_table(&elf, "", layout)?;
        if elf.section("__ksymtab_gpl").is_some() {
            exports.extend(read_table(&elf, "_gpl", layout)?);
        }
        Some(exports)
    };
    // Only the right layout makes every name land in the table of strings.
    [(3, true), (2, true), (3, false), (2, false)]
        .into_iter()
        .find_map(|(fields, relative)| {
            read(Layout { fields, relative }).filter(|exports| !exports.is_empty())
        })
        .ok_or(BadKernel::UnknownLayout)
}

fn read_table(elf: &Elf<'_>, suffix: &str, layout: Layout) -> Option<Exports> {
    let strings = elf.file.section_by_name("__ksymtab_strings")?;
    let (strings_address, strings) = (strings.address(), strings.data().ok()?);
    let table = elf.file.section_by_name(&format!("__ksymtab{suffix}"))?;
    let (table_address, table) = (table.address(), table.data().ok()?);
    let field_size = if layout.relative { 4 } else { elf.pointer_size() };
    let entry_size = layout.fields * field_size;
    let count = table.len() / entry_size;
    let string_at = |offset: usize| {
        let address = if layout.relative {
            table_address
                .wrapping_add(offset as u64)
                .wrapping_add_signed((elf.u32(&table[offset..])? as i32).into())
        } else {
            elf.word(&table[offset..])?
        };
        c_string(strings.get(usize::try_from(address.checked_sub(strings_address)?).ok()?..)?)
    };
    let crcs = elf.section(&format!("__kcrctab{suffix}")).unwrap_or_default();
    let crc_size = crcs.len().checked_div(count).unwrap_or(0);
    let flags = elf.section("__kflagstab").unwrap_or_default();
    (0..count)
        .map(|number| {
            let name =
                string_at(number * entry_size + field_size).filter(|name| !name.is_empty())?;
            let namespace = if layout.fields == 3 {
                string_at(number * entry_size + 2 * field_size)
            } else {
                None
            };
            let crc = match crc_size {
                0 => None,
                4 => elf.u32(&crcs[number * 4..]),
                _ => Some(elf.word(&crcs[number * crc_size..])? as u32),
            };
            let export = Export {
                crc,
                gpl_only: !suffix.is_empty()
                    || flags.get(number).is_some_and(|flags| flags & 1 != 0),
                namespace: namespace.filter(|namespace| !namespace.is_empty()).map(str::to_owned),
            };
            Some((name.to_owned(), export))
        })
        .collect()
}
