//! The gauges and the inventory that were read of each port and node.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{Gauge, GaugeValue, Index, Item, Module, PortId, Reading, Snapshot};

/// What one port said at one time. The port of an agent has its node's values too.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Measurement {
    pub time: Timestamp,
    /// Both are sorted, and have each key once.
    gauges: Vec<GaugeValue>,
    inventory: Vec<(Item, Arc<str>)>,
}

impl Measurement {
    pub fn at(time: Timestamp) -> Self {
        Self { time, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.gauges.is_empty() && self.inventory.is_empty()
    }

    /// A value that is no number is left out.
    pub fn insert(&mut self, new: GaugeValue) {
        let place =
            self.gauges.binary_search_by_key(&(new.gauge, new.index), |it| (it.gauge, it.index));
        match place {
            _ if !new.value.is_finite() => {}
            Ok(at) => self.gauges[at] = new,
            Err(at) => self.gauges.insert(at, new),
        }
    }

    pub fn set(&mut self, gauge: Gauge, value: f64) {
        self.set_at(gauge, 0, value);
    }

    pub fn set_at(&mut self, gauge: Gauge, index: u8, value: f64) {
        self.insert(GaugeValue::new(gauge, index, value));
    }

    /// An empty text is left out.
    pub fn set_text(&mut self, item: Item, text: impl Into<Arc<str>>) {
        let text = text.into();
        match self.inventory.binary_search_by_key(&item, |(known, _)| *known) {
            _ if text.is_empty() => {}
            Ok(at) => self.inventory[at].1 = text,
            Err(at) => self.inventory.insert(at, (item, text)),
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(Gauge) -> bool) {
        self.gauges.retain(|value| is_kept(value.gauge));
    }

    pub fn gauges(&self) -> &[GaugeValue] {
        &self.gauges
    }

    /// In the order of their indexes.
    pub fn all(&self, gauge: Gauge) -> &[GaugeValue] {
        let start = self.gauges.partition_point(|it| it.gauge < gauge);
        &self.gauges[start..self.gauges.partition_point(|it| it.gauge <= gauge)]
    }

    pub fn get(&self, gauge: Gauge) -> Option<f64> {
        self.get_at(gauge, 0)
    }

    pub fn get_at(&self, gauge: Gauge, index: u8) -> Option<f64> {
        self.all(gauge).iter().find(|it| it.index == index).map(|it| it.number())
    }

    /// Cheaper than [`Self::get`], for a look at every port.
    pub fn has(&self, gauge: Gauge) -> bool {
        self.gauges.binary_search_by_key(&gauge, |it| it.gauge).is_ok()
    }

    pub fn inventory(&self) -> impl Iterator<Item = (Item, &str)> {
        self.inventory.iter().map(|(item, text)| (*item, &**text))
    }

    pub fn text(&self, item: Item) -> Option<&str> {
        self.inventory().find(|(known, _)| *known == item).map(|(_, text)| text)
    }

    pub fn module(&self) -> Option<Module> {
        let text = |item| self.text(item).unwrap_or_default().to_owned();
        self.text(Item::ModuleSerial).or(self.text(Item::ModulePart))?;
        Some(Module {
            vendor: text(Item::ModuleVendor),
            part: text(Item::ModulePart),
            serial: text(Item::ModuleSerial),
        })
    }

    /// Takes over all that `newer` has.
    pub fn update(&mut self, newer: &Self) {
        self.time = self.time.max(newer.time);
        for value in &newer.gauges {
            self.insert(*value);
        }
        for (item, text) in &newer.inventory {
            self.set_text(*item, Arc::clone(text));
        }
    }

    /// A gauge with an index is an object, as in `"rx_power":{"0":-1.2,"1":-1.4}`.
    pub fn to_json(&self) -> Map<String, Value> {
        let mut object = Map::new();
        for (item, text) in self.inventory() {
            object.insert(item.name().to_owned(), text.into());
        }
        for values in self.gauges.chunk_by(|a, b| a.gauge == b.gauge) {
            let info = values[0].gauge.info();
            let entry = |it: &GaugeValue| (info.index.name_of(it.index), json_number(*it));
            let value = match info.index {
                Index::None => json_number(values[0]),
                _ => Map::from_iter(values.iter().map(entry)).into(),
            };
            object.insert(info.name.to_owned(), value);
        }
        object
    }

    /// What a later release added is passed over.
    pub fn from_json(time: Timestamp, object: &Map<String, Value>) -> Self {
        let mut measurement = Self::at(time);
        for (name, value) in object {
            match (Gauge::from_name(name), Item::from_name(name), value) {
                (_, Some(item), Value::String(text)) => measurement.set_text(item, text.as_str()),
                (Some(gauge), _, Value::Object(values)) => {
                    for (index, value) in values {
                        if let Some((index, value)) =
                            gauge.info().index.parse(index).zip(value.as_f64())
                        {
                            measurement.set_at(gauge, index, value);
                        }
                    }
                }
                (Some(gauge), ..) => measurement.set(gauge, value.as_f64().unwrap_or(f64::NAN)),
                _ => {}
            }
        }
        measurement
    }

    /// A title and a text for each gauge and item, as in `("light received", "-1.2, -1.4 dBm")`.
    pub fn in_words(&self) -> Vec<(&'static str, String)> {
        let mut lines =
            Vec::from_iter(self.inventory().map(|(item, text)| (item.title(), text.to_owned())));
        for values in self.gauges.chunk_by(|a, b| a.gauge == b.gauge) {
            let gauge = values[0].gauge;
            let texts = Vec::from_iter(values.iter().map(|it| gauge.format(it.number())));
            let (last, rest) = texts.split_last().expect("a chunk is never empty");
            let mut numbers = Vec::from_iter(rest.iter().filter_map(|text| text.split(' ').next()));
            numbers.push(last);
            let joint = if gauge.info().index == Index::Bound { " to " } else { ", " };
            lines.push((gauge.info().title, numbers.join(joint)));
        }
        lines
    }
}

#[allow(clippy::cast_possible_truncation)] // It is whole, and small enough.
fn json_number(value: GaugeValue) -> Value {
    match value.number() {
        whole if whole.fract() == 0.0 && whole.abs() < 1e15 => json!(whole as i64),
        number => json!(number),
    }
}

/// The latest measurement of each port. A copy shares them.
#[derive(Debug, Clone, Default)]
pub struct Measurements(Arc<Vec<Option<Arc<Measurement>>>>);

impl Measurements {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, port: PortId) -> Option<&Arc<Measurement>> {
        self.0.get(port.index())?.as_ref()
    }

    pub fn set(&mut self, port: PortId, mut measurement: Measurement) {
        if measurement.is_empty() && self.get(port).is_none() {
            return;
        }
        let all = Arc::make_mut(&mut self.0);
        if all.len() <= port.index() {
            all.resize(port.index() + 1, None);
        }
        measurement.gauges.shrink_to_fit();
        measurement.inventory.shrink_to_fit();
        all[port.index()] = if measurement.is_empty() { None } else { Some(measurement.into()) };
    }

    /// Adds to what is known of `port`.
    pub fn update(&mut self, port: PortId, newer: &Measurement) {
        let mut known = self.get(port).map(|it| Measurement::clone(it)).unwrap_or_default();
        known.update(newer);
        self.set(port, known);
    }

    pub fn iter(&self) -> impl Iterator<Item = (PortId, &Arc<Measurement>)> {
        (0..).map(PortId).zip(self.0.iter()).filter_map(|(port, it)| Some((port, it.as_ref()?)))
    }
}

impl Reading {
    /// Those that come with the counters, in every sweep.
    pub fn gauges(&self) -> impl Iterator<Item = GaugeValue> + use<> {
        let quality = self.omni_path().and_then(|counters| counters.quality);
        let quality = if self.is_read() { quality } else { None };
        quality.map(|it| GaugeValue::new(Gauge::LinkQuality, 0, it.into())).into_iter()
    }

    pub fn set_gauge(&mut self, value: GaugeValue) {
        if value.gauge == Gauge::LinkQuality {
            self.omni_path_mut().quality = (0..=u8::MAX).find(|it| f32::from(*it) == value.value);
        }
    }
}

impl Gauge {
    /// Whether it is part of a [`Reading`], and not of a [`Measurement`] that is made now and then.
    pub fn comes_with_counters(self) -> bool {
        self == Self::LinkQuality
    }
}

impl Snapshot {
    pub fn measurement(&self, port: PortId) -> Option<&Measurement> {
        self.inspection.measurements.get(port).map(Arc::as_ref)
    }

    /// Every gauge and item of `port`, those of this sweep included.
    pub fn gauges(&self, port: PortId) -> Measurement {
        let mut all = self.measurement(port).cloned().unwrap_or_default();
        for value in self.readings.get(port.index()).into_iter().flat_map(Reading::gauges) {
            all.insert(value);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_reads_back_from_its_json_and_is_put_in_words() {
        let mut measurement = Measurement::default();
        measurement.set_at(Gauge::RxPower, 1, -1.44);
        measurement.set_at(Gauge::RxPower, 0, -1.2);
        measurement.set_at(Gauge::RxPowerLimit, 1, 4.0);
        measurement.set(Gauge::RawBer, 3.1e-9);
        measurement.set(Gauge::SymbolBer, f64::NAN);
        measurement.set_text(Item::Psid, "MT_0000000579");
        let json = measurement.to_json();
        assert_eq!(
            Value::from(json.clone()).to_string(),
            r#"{"psid":"MT_0000000579","raw_ber":3.1e-9,"rx_power":{"0":-1.2,"1":-1.44},"rx_power_limit":{"high":4}}"#
        );
        assert_eq!(Measurement::from_json(measurement.time, &json), measurement);
        assert_eq!(measurement.in_words()[2], ("light received", "-1.2, -1.4 dBm".to_owned()));
    }
}
