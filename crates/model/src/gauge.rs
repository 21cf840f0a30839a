//! The table of gauges: values that are read as they stand, where a counter is read for its rise.
//!
//! Snapshots, the history, the metrics and the views all loop over this table.

use crate::Span;

/// What a gauge is a property of. A node's gauges are kept with the port of its agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Port,
    Module,
    Switch,
    Adapter,
}

/// What a gauge's index counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Index {
    /// It has one value, with index 0.
    None,
    Lane,
    Fan,
    Supply,
    /// 0 for the low limit, and 1 for the high one.
    Bound,
}

impl Index {
    /// As a label of a metric.
    pub fn label(self) -> &'static str {
        ["", "lane", "fan", "supply", "bound"][self as usize]
    }

    pub fn name_of(self, index: u8) -> String {
        match (self, index) {
            (Self::None, _) => String::new(),
            (Self::Bound, 0) => "low".to_owned(),
            (Self::Bound, _) => "high".to_owned(),
            _ => index.to_string(),
        }
    }

    pub fn parse(self, name: &str) -> Option<u8> {
        let index = match name {
            "" | "low" => 0,
            "high" => 1,
            number => number.parse().ok()?,
        };
        (self.name_of(index) == name).then_some(index)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// A small share, such as an error rate.
    Ratio,
    Count,
    /// 1 for yes.
    Flag,
    Seconds,
    /// A number with so many decimals, and the words after it.
    Fixed(u8, &'static str),
}

impl Unit {
    pub fn format(self, value: f64) -> String {
        match self {
            Self::Ratio if value == 0.0 => "0".to_owned(),
            Self::Ratio => format!("{value:.1e}"),
            Self::Count => format!("{value:.0}"),
            Self::Flag => if value == 0.0 { "no" } else { "yes" }.to_owned(),
            Self::Seconds => Span::roughly(value),
            Self::Fixed(decimals, words) => format!("{value:.*} {words}", usize::from(decimals)),
        }
    }
}

const CELSIUS: Unit = Unit::Fixed(0, "°C");
const VOLTS: Unit = Unit::Fixed(2, "V");
const DBM: Unit = Unit::Fixed(1, "dBm");
const MILLIAMPERES: Unit = Unit::Fixed(1, "mA");

#[derive(Debug)]
pub struct GaugeInfo {
    /// In JSON, and as a column of the history.
    pub name: &'static str,
    pub owner: Owner,
    pub index: Index,
    pub unit: Unit,
    /// For people, in lower case.
    pub title: &'static str,
    /// `None` for one that only qualifies another, such as a limit. Roll-ups keep the least, the
    /// mean and the greatest value of those that have a metric.
    pub metric: Option<&'static str>,
}

macro_rules! gauges {
    ($($variant:ident $name:literal $owner:ident $index:ident $unit:expr, $title:literal $(=> $metric:literal)?;)*) => {
        /// Stored by name, so the list may change.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Gauge {
            $($variant,)*
        }

        impl Gauge {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn info(self) -> &'static GaugeInfo {
                use Unit::*;
                const TABLE: &[GaugeInfo] = &[$(GaugeInfo {
                    name: $name,
                    owner: Owner::$owner,
                    index: Index::$index,
                    unit: $unit,
                    title: $title,
                    metric: [$(Some($metric),)? None][0],
                }),*];
                &TABLE[self as usize]
            }
        }
    };
}

gauges! {
    LinkQuality "link_quality" Port None Fixed(0, "of 5"), "link quality" => "fabwatch_port_link_quality";

    RawBer "raw_ber" Port None Ratio, "bit error rate before correction" => "fabwatch_port_raw_ber";
    LaneBer "lane_ber" Port Lane Ratio, "bit error rate of each lane" => "fabwatch_port_lane_ber";
    EffectiveBer "effective_ber" Port None Ratio, "bit error rate after correction" => "fabwatch_port_effective_ber";
    SymbolBer "symbol_ber" Port None Ratio, "bit error rate that traffic suffers" => "fabwatch_port_symbol_ber";
    RawErrors "raw_ber_errors" Port None Count, "errors behind the rate before correction";
    EffectiveErrors "effective_ber_errors" Port None Count, "errors behind the rate after correction";
    SymbolErrors "symbol_ber_errors" Port None Count, "errors behind the rate that traffic suffers";
    FecWorstBin "fec_worst_bin" Port None Count, "most symbols corrected in one codeword" => "fabwatch_port_fec_worst_bin";
    CodewordLoss "predicted_codeword_loss" Port None Ratio, "predicted share of codewords beyond correction" => "fabwatch_port_predicted_codeword_loss_ratio";
    Retransmitted "retransmitted" Port None Ratio, "share of codewords sent again" => "fabwatch_port_retransmitted_ratio";
    BerDoubling "raw_ber_doubling" Port None Seconds, "time in which the error rate doubles" => "fabwatch_port_raw_ber_doubling_seconds";

    CableLength "cable_length" Module None Fixed(1, "m"), "length";
    ModuleTemperature "module_temperature" Module None CELSIUS, "module temperature" => "fabwatch_module_temperature_celsius";
    ModuleTemperatureLimit "module_temperature_limit" Module Bound CELSIUS, "limits of its temperature";
    ModuleVoltage "module_voltage" Module None VOLTS, "supply voltage" => "fabwatch_module_voltage_volts";
    ModuleVoltageLimit "module_voltage_limit" Module Bound VOLTS, "limits of its voltage";
    RxPower "rx_power" Module Lane DBM, "light received" => "fabwatch_module_rx_power_dbm";
    RxPowerLimit "rx_power_limit" Module Bound DBM, "limits of the light received";
    TxPower "tx_power" Module Lane DBM, "light sent" => "fabwatch_module_tx_power_dbm";
    TxPowerLimit "tx_power_limit" Module Bound DBM, "limits of the light sent";
    Bias "bias" Module Lane MILLIAMPERES, "laser bias" => "fabwatch_module_bias_amperes";
    BiasLimit "bias_limit" Module Bound MILLIAMPERES, "limits of the bias";
    RxPowerDrift "rx_power_drift" Module None Fixed(2, "dB a day"), "drift of the weakest light" => "fabwatch_module_rx_power_drift_db_per_day";
    TemperatureDrift "module_temperature_drift" Module None Fixed(1, "°C a day"), "drift of its temperature" => "fabwatch_module_temperature_drift_celsius_per_day";

    Uptime "uptime" Switch None Seconds, "uptime" => "fabwatch_switch_uptime_seconds";
    ChipTemperature "chip_temperature" Switch None CELSIUS, "chip temperature" => "fabwatch_switch_chip_temperature_celsius";
    ChipTemperatureLimit "chip_temperature_limit" Switch None CELSIUS, "temperature at which it warns";
    FanSpeed "fan_speed" Switch Fan Fixed(0, "rpm"), "fan speed" => "fabwatch_switch_fan_rpm";
    FanOk "fan_ok" Switch Fan Flag, "fan within its limits" => "fabwatch_switch_fan_ok";
    SupplyOk "supply_ok" Switch Supply Flag, "power supply delivers" => "fabwatch_switch_supply_ok";
    SupplyFanOk "supply_fan_ok" Switch Supply Flag, "power supply's fan turns" => "fabwatch_switch_supply_fan_ok";
    SupplyPower "supply_power" Switch Supply Fixed(0, "W"), "power drawn" => "fabwatch_switch_supply_watts";

    PcieLanes "pcie_lanes" Adapter None Count, "PCIe lanes" => "fabwatch_adapter_pcie_lanes";
    PcieGeneration "pcie_generation" Adapter None Count, "PCIe generation" => "fabwatch_adapter_pcie_generation";
    PcieBestLanes "pcie_best_lanes" Adapter None Count, "PCIe lanes that it has enabled";
    PcieBestGeneration "pcie_best_generation" Adapter None Count, "PCIe generation that it and its slot can do";
}

impl Gauge {
    pub fn name(self) -> &'static str {
        self.info().name
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|gauge| gauge.name() == name)
    }

    pub fn format(self, value: f64) -> String {
        self.info().unit.format(value)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GaugeValue {
    pub gauge: Gauge,
    pub index: u8,
    pub value: f32,
}

impl GaugeValue {
    #[allow(clippy::cast_possible_truncation)] // No gauge is known to more than seven digits.
    pub fn new(gauge: Gauge, index: u8, value: f64) -> Self {
        Self { gauge, index, value: value as f32 }
    }

    /// Without the digits that only widening it would add.
    pub fn number(self) -> f64 {
        let value = f64::from(self.value);
        if value.fract() == 0.0 {
            return value;
        }
        let scale = 10_f64.powf(5.0 - value.abs().log10().floor());
        (value * scale).round() / scale
    }
}

macro_rules! items {
    ($($variant:ident $name:literal $title:literal,)*) => {
        /// What a device says in words. Stored by name, and untrusted.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Item {
            $($variant,)*
        }

        impl Item {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn title(self) -> &'static str {
                [$($title),*][self as usize]
            }
        }
    };
}

items! {
    Fec "fec" "error correction",
    Diagnosis "diagnosis" "firmware's diagnosis",
    DownReason "last_down_reason" "last went down because of",
    DownBlame "last_down_blame" "end to blame for that",
    ModuleKind "module_kind" "module",
    ModuleVendor "module_vendor" "module vendor",
    ModulePart "module_part" "module part",
    ModuleSerial "module_serial" "module serial",
    ModuleFirmware "module_firmware" "module firmware",
    // From here on they are of a whole node.
    Firmware "firmware" "firmware",
    FirmwareWarning "firmware_warning" "ibdiagnet's warning about it",
    Psid "psid" "PSID",
    Product "product" "product",
    Part "part" "part",
    Serial "serial" "serial",
}

impl Item {
    /// Whether it is of a switch or an adapter, and not of one port.
    pub fn is_of_node(self) -> bool {
        self >= Self::Firmware
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|item| item.name() == name)
    }
}
