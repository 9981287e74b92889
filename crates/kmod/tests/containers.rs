use std::io::{Cursor, Write};

use ofedup_kmod::{
    ModuleFacts, index,
    initramfs::{self, Member},
};
use proptest::{prelude::*, test_runner::RngSeed};

fn archive(name: &str, content: &str) -> Vec<u8> {
    let member = (cpio::NewcBuilder::new(name).mode(0o100_644), Cursor::new(content));
    cpio::write_cpio([member].into_iter(), Vec::new()).unwrap()
}

fn image() -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&archive("./second", "gzip")).unwrap();
    let xz = liblzma::encode_all(archive("third", "xz").as_slice(), 1).unwrap();
    let zstd = zstd::encode_all(archive("first", "replaced").as_slice(), 1).unwrap();
    [archive("first", "plain"), vec![0; 512], gzip.finish().unwrap(), vec![0; 3], xz, zstd].concat()
}

#[test]
fn every_part_of_an_initramfs_is_read_and_the_last_copy_stands() {
    let members = initramfs::read(image().as_slice(), &|path| path != "/second").unwrap();
    let file = |content: &str| Member::File(Some(content.into()));
    assert_eq!(
        members,
        [
            ("/first".into(), file("replaced")),
            ("/second".into(), Member::File(None)),
            ("/third".into(), file("xz"))
        ]
        .into()
    );
}

#[test]
fn a_cut_initramfs_is_an_error() {
    let image = image();
    assert!(initramfs::read(&image[..image.len() - 20], &|_| true).is_err());
}

#[test]
fn a_circular_index_is_refused() {
    let node = 0x2000_000c_u32.to_be_bytes();
    let file = [&[0xb0, 0x07, 0xf4, 0x57, 0, 2, 0, 1][..], &node, b"aa", &node].concat();
    assert!(index::read_aliases(&file).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_initramfs_yields_no_more_than_it_held(place: prop::sample::Index, byte: u8) {
        let mut image = image();
        *place.get_mut(&mut image) = byte;
        prop_assert!(initramfs::read(image.as_slice(), &|_| true).unwrap_or_default().len() <= 4);
    }

    #[test]
    fn an_index_yields_no_more_than_its_size(body in prop::collection::vec(prop_oneof![Just(0), Just(0xe0), Just(12), any::<u8>()], 0..80)) {
        let file = [&[0xb0, 0x07, 0xf4, 0x57, 0, 2, 0, 1, 0xe0, 0, 0, 12][..], &body].concat();
        prop_assert!(index::read_aliases(&file).unwrap_or_default().len() <= body.len());
    }

    #[test]
    fn noise_is_not_a_module(noise in prop::collection::vec(any::<u8>(), 0..200), signed: bool) {
        let ending: &[u8] = if signed { b"~Module signature appended~\n" } else { b"" };
        prop_assert!(ModuleFacts::read(&[b"\x7fELF\x02\x01\x01", &noise[..], ending].concat()).is_err());
    }
}
