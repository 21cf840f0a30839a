//! The many ways in which people write a port.

use super::PortColumn;

/// A higher number is a switch's port, whatever its column is called.
const MAX_ADAPTERS: u16 = 16;

/// A port as a plan names it, in one spelling.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortName {
    /// The board, chip or adapter, as [`Self::words`] joined by `/`: `l16/u2`, `mlx5_0`.
    pub part: String,
    /// One number, or those of a panel label. None if it names only the part.
    pub numbers: Vec<u16>,
}

impl PortName {
    pub fn parse(text: &str) -> Self {
        let text = text.trim().to_lowercase();
        let text = without_decimals(&text);
        if let Some(numbers) = numbers(text) {
            return Self { part: String::new(), numbers };
        }
        // UFM's `Blade 16_Port 2/20` is port 20 of chip 2 on leaf 16.
        if let Some((blade, port)) =
            text.strip_prefix("blade").and_then(|rest| rest.split_once('_'))
            && let (Ok(blade), Some(numbers)) = (blade.trim().parse::<u16>(), numbers(port))
        {
            return match &numbers[..] {
                [chip, rest @ ..] if !rest.is_empty() => {
                    Self { part: format!("l{blade}/u{chip}"), numbers: rest.to_vec() }
                }
                _ => Self { part: format!("l{blade}"), numbers },
            };
        }
        let split = text
            .match_indices(['/', ':', ' '])
            .find_map(|(at, _)| Some((&text[..at], numbers(&text[at + 1..])?)));
        let (part, numbers) = split.unwrap_or((text, Vec::new()));
        Self { part: Self::words(part).collect::<Vec<_>>().join("/"), numbers }
    }

    /// The words of a part or of a node's name, in lower case, with `L01` as `l1`.
    pub fn words(text: &str) -> impl Iterator<Item = String> {
        let words = text.split(|c: char| c.is_whitespace() || "/:;".contains(c));
        words.filter(|word| !word.is_empty()).map(|word| {
            let word = word.to_lowercase();
            match word.get(1..).map(str::parse::<u16>) {
                Some(Ok(number)) if word.starts_with(['l', 's', 'u']) => {
                    format!("{}{number}", &word[..1])
                }
                _ => word,
            }
        })
    }

    pub fn number(&self) -> Option<u8> {
        if let [number] = self.numbers[..] { number.try_into().ok() } else { None }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The number of a host's adapter and its port, from `HCA 2` or `adapter 2/1`, or from a bare
    /// number in a column that counts adapters.
    pub fn adapter_number(&self, column: PortColumn) -> Option<(u16, Option<u16>)> {
        let counts_adapters = match &*self.part {
            "" => column == PortColumn::Adapter,
            word => ["hca", "adapter"].contains(&word),
        };
        match self.numbers[..] {
            [adapter] if counts_adapters && adapter <= MAX_ADAPTERS => Some((adapter, None)),
            [adapter, port @ (1 | 2)] if counts_adapters && adapter <= MAX_ADAPTERS => {
                Some((adapter, Some(port)))
            }
            _ => None,
        }
    }

    /// An adapter has two ports at most, and no cages.
    pub(super) fn is_on_switch(&self, column: PortColumn) -> bool {
        self.adapter_number(column).is_none()
            && (self.numbers.len() > 1 || self.numbers.first().is_some_and(|number| *number > 2))
    }

    /// Whether it holds the name that a driver gives an adapter.
    pub(super) fn is_on_host(&self) -> bool {
        ["mlx4_", "mlx5_", "hfi1_", "hca-"].iter().any(|driver| self.part.contains(driver))
    }
}

/// A spreadsheet may have made `7.0` or `7,00` of 7.
pub(super) fn without_decimals(text: &str) -> &str {
    match text.split_once(['.', ',']) {
        Some((whole, "0" | "00")) if whole.bytes().all(|byte| byte.is_ascii_digit()) => whole,
        _ => text,
    }
}

/// Those of `7`, `P7`, `Port 7`, `IB Port 7`, `1/4/1`, `ib1/7` or `sw4p1`. `ib0` is an interface.
fn numbers(text: &str) -> Option<Vec<u16>> {
    let text = text.trim();
    let text = text.strip_prefix("ib").filter(|rest| rest.contains([' ', '/'])).unwrap_or(text);
    let text = text.trim_start();
    let bare = ["port", "p", "sw"].iter().find_map(|word| text.strip_prefix(word));
    let parts =
        bare.unwrap_or(text).trim_start_matches([' ', '#', '-', '_']).split(['/', 'p', 's']);
    parts.map(|part| part.trim().parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_read() {
        for (text, part, numbers) in [
            ("07", "", &[7][..]),
            ("7.0", "", &[7]),
            ("P7", "", &[7]),
            (" IB Port 7", "", &[7]),
            ("1/4/1", "", &[1, 4, 1]),
            ("IB1/7", "", &[1, 7]),
            ("sw4p1", "", &[4, 1]),
            ("Blade 16_Port 2/20", "l16/u2", &[20]),
            ("L01/U2/P20", "l1/u2", &[20]),
            ("M/P1", "m", &[1]),
            ("mlx5_3:1", "mlx5_3", &[1]),
            ("HCA-2 port 1", "hca-2", &[1]),
            ("gpu7 ibp11s0f0", "gpu7/ibp11s0f0", &[]),
            ("ib0", "ib0", &[]),
            ("é", "é", &[]),
            ("", "", &[]),
        ] {
            let name = PortName::parse(text);
            assert_eq!((name.part.as_str(), &name.numbers[..]), (part, numbers), "{text}");
        }
    }
}
