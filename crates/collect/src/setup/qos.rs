//! The units that set QoS, and the settings of the running ports.

use ofedup_model::setup::qos::{
    SCRIPT_FILE, UNIT_DIRECTORY, interface_of_unit, trigger_file, unit_name,
};

use super::Reader;
use crate::health::qos::{Place, settings};

pub(super) fn read(reader: &mut Reader<'_>) {
    reader.file(SCRIPT_FILE);
    let names = reader.errors.list(reader.root, UNIT_DIRECTORY);
    for interface in names.iter().filter_map(|name| interface_of_unit(name)) {
        reader.file(&format!("{UNIT_DIRECTORY}/{}", unit_name(interface)));
        reader.file(&trigger_file(interface));
    }
    if reader.snapshot.live.is_none() {
        return;
    }
    let ports = reader.snapshot.ports().filter(|(_, port)| !port.is_infiniband());
    let ports = Vec::from_iter(ports.filter(|(device, _)| !device.is_virtual_function));
    let places = ports.iter().map(|(device, port)| Place::of(&device.name, port)).collect();
    let read = ports.iter().zip(settings(places, reader.root, reader.errors));
    let by_interface = read.flat_map(|((_, port), settings)| {
        port.interfaces.iter().map(move |name| (name.clone(), settings.clone()))
    });
    reader.facts.qos.ports = Some(by_interface.collect());
}
