//! Why a cell of a plan cannot be read, or cannot be matched with the fabric.

/// A cable that has such a cell is never in place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellFault {
    Date,
    Placeholder,
    Formula,
    Empty,
    SeveralPorts,
    PatchPanel,
    Rate,
    /// The remaining faults show only against a fabric.
    UnknownName,
    Interface,
    NoSuchPort,
    AdapterNumber,
    Socket,
}

const PLACEHOLDERS: [&str; 8] = ["tbd", "tba", "tbc", "todo", "unknown", "t.b.d.", "any", "*"];
const ERROR_VALUES: [&str; 6] = ["#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!"];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// The days from 1900 that a spreadsheet stores for the years 1982 to 2064.
const DAY_NUMBERS: std::ops::Range<u32> = 30_000..60_000;

impl CellFault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Date => "date",
            Self::Placeholder => "placeholder",
            Self::Formula => "formula",
            Self::Empty => "empty",
            Self::SeveralPorts => "several_ports",
            Self::PatchPanel => "patch_panel",
            Self::Rate => "unknown_rate",
            Self::UnknownName => "unknown_name",
            Self::Interface => "interface",
            Self::NoSuchPort => "no_such_port",
            Self::AdapterNumber => "adapter_number",
            Self::Socket => "socket",
        }
    }

    /// A clause that follows a colon.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Date => "a spreadsheet has turned the label into a date",
            Self::Placeholder => "a placeholder stands for the name",
            Self::Formula => "a formula has failed, or was saved without its value",
            Self::Empty => "the port or the device is not given",
            Self::SeveralPorts => "one cell names several ports",
            Self::PatchPanel => "the cable ends at a patch panel, which the fabric does not show",
            Self::Rate => "the rate or the width cannot be read",
            Self::UnknownName => "the text is no port number, panel label or adapter of the device",
            Self::Interface => "the fabric does not show the names of network interfaces",
            Self::NoSuchPort => "the device shows no such port or adapter",
            Self::AdapterNumber => {
                "the names of the host's adapters do not show which has that number"
            }
            Self::Socket => "the fabric does not show which port is behind that socket",
        }
    }

    /// A clause in the imperative.
    pub fn cure(self) -> &'static str {
        match self {
            Self::Date => "format the column as text, and enter the labels again",
            Self::Placeholder | Self::Empty => "fill the cell in, or remove the row",
            Self::Formula => "open the file in a spreadsheet, correct any error, and save it",
            Self::SeveralPorts => "give each link a row of its own",
            Self::PatchPanel => "list the devices at the two ends of the whole run in one row",
            Self::Rate => "write a rate such as HDR, 4xHDR or 200G, or leave the cell empty",
            Self::UnknownName => {
                "write the port as `fabwatch topology` shows it, such as 7, 1/4/1 or mlx5_0"
            }
            Self::Interface | Self::AdapterNumber => {
                "write the adapter as `fabwatch topology` shows it, such as mlx5_0"
            }
            Self::NoSuchPort => {
                "correct the port; if the numbers count a host's adapters, head their column HCA/Port"
            }
            Self::Socket => {
                "write the chip and its port, such as L16/U2/P20, or the switch's own port number"
            }
        }
    }

    pub(super) fn of_device(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        if text.is_empty() {
            Some(Self::Empty)
        } else if PLACEHOLDERS.contains(&&*text) || text.bytes().all(|byte| byte == b'?') {
            Some(Self::Placeholder)
        } else if text.starts_with('=') || ERROR_VALUES.contains(&&*text) {
            Some(Self::Formula)
        } else if text.starts_with(|c: char| c.is_ascii_digit()) && is_date(&text) {
            // `dec-01` may well be a host.
            Some(Self::Date)
        } else {
            None
        }
    }

    /// Whether an empty port is a fault depends on the device.
    pub(super) fn of_port(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let is_day_number = text.parse::<u32>().is_ok_and(|number| DAY_NUMBERS.contains(&number));
        if text.is_empty() {
            None
        } else if is_day_number || is_date(&text) {
            Some(Self::Date)
        } else if super::port_name::without_decimals(&text).contains(',') && !text.starts_with('=')
        {
            Some(Self::SeveralPorts)
        } else {
            Self::of_device(&text)
        }
    }
}

/// `11-jan`, `jan-11`, `1-jan-01`, `1/1/2001` or `2001-01-01`, perhaps with a time of day.
fn is_date(text: &str) -> bool {
    let date = match text.split_once(':') {
        Some((to_hour, _)) => to_hour.rsplit_once([' ', 't']).map_or(text, |(date, _)| date),
        None => text,
    };
    let parts = date.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let parts: Vec<&str> = parts.take(4).collect();
    let is_small = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
    let is_year = |part: &str| part.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let is_month = |part: &str| {
        part.chars().all(char::is_alphabetic) && MONTHS.iter().any(|month| part.starts_with(month))
    };
    let count = |test: &dyn Fn(&str) -> bool| parts.iter().filter(|part| test(part)).count();
    let (small, years, months) = (count(&is_small), count(&is_year), count(&is_month));
    small + years + months == parts.len()
        && matches!((small, years, months), (2, 1, 0) | (1 | 2, 0, 1) | (0 | 1, 1, 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_told_from_labels() {
        for date in [
            "1/1/2001",
            "01.02.2001",
            "2001-01-02",
            "2001-01-02 00:00:00",
            "2001-01-02T00:00:00",
            "11-Jan",
            "Jan-11",
            "1-Jan-01",
            "January 2, 2001",
            "36892",
        ] {
            assert_eq!(CellFault::of_port(date), Some(CellFault::Date), "{date}");
        }
        for label in ["1/1/1", "1/32/2/2", "01/02/01", "7", "7,0", "mlx5_0:1", "L1/P3", "port:1"] {
            assert_eq!(CellFault::of_port(label), None, "{label}");
        }
        for device in ["dec-01", "10.0.20.1", "36892"] {
            assert_eq!(CellFault::of_device(device), None, "{device}");
        }
    }
}
