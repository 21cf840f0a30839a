//! Slurm's way of writing many names: `gpu[001-064,070],login1`.

use rustc_hash::FxHashSet;

use crate::text::excerpt;

/// Four times the LIDs of a subnet.
pub const MAX_HOSTS: usize = 200_000;
/// Summed over all the jobs, silences or groups of one file.
pub const MAX_IN_FILE: usize = 10 * MAX_HOSTS;
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{list:?} is not a host list: {problem}")]
pub struct HostListError {
    list: String,
    problem: String,
}

/// Each name once, in the order written. Commas or white space part the names.
pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let (mut names, mut seen) = (Vec::new(), FxHashSet::default());
    for pattern in parse(list)? {
        pattern.visit(0, &mut String::new(), &mut |name| {
            if seen.insert(name.to_owned()) {
                names.push(name.to_owned());
            }
        });
    }
    Ok(names)
}

/// Every name of a valid list, with repeats, and without holding any.
pub fn visit(list: &str, mut found: impl FnMut(&str)) {
    for pattern in parse(list).unwrap_or_default() {
        pattern.visit(0, &mut String::new(), &mut found);
    }
}

/// The work that [`expand`] would be: how many names are written, with repeats. A few bytes can
/// stand for many names, so a file of many lists is counted before it is expanded.
pub fn count(list: &str) -> Result<usize, HostListError> {
    Ok(parse(list)?.iter().map(|pattern| pattern.count).sum())
}

/// Refuses targets that are too many together. One that is no list counts as a name.
pub fn limit_total<'a>(targets: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    match targets.into_iter().map(|target| count(target).unwrap_or(1)).sum::<usize>() {
        ..=MAX_IN_FILE => Ok(()),
        _ => Err(format!("name more than {MAX_IN_FILE} nodes in all; look for mistyped ranges")),
    }
}

fn parse(list: &str) -> Result<Vec<Pattern<'_>>, HostListError> {
    let error = |problem: String| HostListError { list: excerpt(list), problem };
    let mut is_inside = false;
    let texts = list.split(|c: char| {
        is_inside = (is_inside || c == '[') && c != ']';
        !is_inside && (c == ',' || c.is_whitespace())
    });
    let (mut patterns, mut room) = (Vec::new(), MAX_HOSTS);
    for text in texts.filter(|text| !text.is_empty()) {
        let pattern = Pattern::parse(text).map_err(error)?;
        room = room.checked_sub(pattern.count).ok_or_else(|| {
            error(format!("it names more than {MAX_HOSTS} hosts; look for a mistyped range"))
        })?;
        patterns.push(pattern);
    }
    if patterns.is_empty() {
        return Err(error("it names no host; write it like gpu[001-064],login1".to_owned()));
    }
    Ok(patterns)
}

/// `r[1-2]n[1,3]-ib`.
struct Pattern<'a> {
    /// Plain text, and the ranges in the brackets after it, if any.
    parts: Vec<(&'a str, Vec<Range>)>,
    count: usize,
}

impl<'a> Pattern<'a> {
    fn parse(mut text: &'a str) -> Result<Self, String> {
        let (mut pattern, mut longest) = (Self { parts: Vec::new(), count: 1 }, 0);
        while !text.is_empty() {
            let (literal, bracket) = text.split_at(text.find('[').unwrap_or(text.len()));
            if literal.contains(']') {
                return Err("a ] has no [ before it".to_owned());
            }
            let (ranges, rest) = match bracket.strip_prefix('[') {
                None => (Vec::new(), ""),
                Some(inside) => {
                    let (ranges, rest) =
                        inside.split_once(']').ok_or("a [ is never closed; was it cut short?")?;
                    (ranges.split(',').map(Range::parse).collect::<Result<_, _>>()?, rest)
                }
            };
            longest += literal.len() + ranges.iter().map(Range::widest).max().unwrap_or(0);
            if longest > MAX_NAME_BYTES {
                return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"));
            }
            let numbers = ranges.iter().map(Range::len).fold(0, usize::saturating_add);
            pattern.count = pattern.count.saturating_mul(numbers.max(1));
            pattern.parts.push((literal, ranges));
            text = rest;
        }
        Ok(pattern)
    }

    /// Ends `name` in every way that the parts from `first` on allow.
    fn visit(&self, first: usize, name: &mut String, found: &mut impl FnMut(&str)) {
        let Some((literal, ranges)) = self.parts.get(first) else { return found(name) };
        name.push_str(literal);
        if ranges.is_empty() {
            return found(name);
        }
        let stem = name.len();
        for range in ranges {
            for number in range.first..=range.last {
                name.truncate(stem);
                // Faster than a format string, for files that name millions of hosts.
                let digits = number.checked_ilog10().map_or(1, |log| log + 1);
                name.extend(std::iter::repeat_n('0', range.digits.saturating_sub(digits as usize)));
                for place in (0..digits).rev() {
                    name.push(char::from(b'0' + (number / 10_u64.pow(place) % 10) as u8));
                }
                self.visit(first + 1, name, found);
            }
        }
    }
}

struct Range {
    first: u64,
    last: u64,
    digits: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let number = |digits: &str| {
            let is_plain = digits.len() < 19 && digits.bytes().all(|byte| byte.is_ascii_digit());
            digits.parse::<u64>().ok().filter(|_| is_plain)
        };
        match (number(first.trim()), number(last.trim())) {
            (Some(from), Some(to)) if from <= to => {
                Ok(Self { first: from, last: to, digits: first.trim().len() })
            }
            _ => Err(format!(
                "{:?} is neither a number nor a rising range such as 001-064",
                excerpt(text)
            )),
        }
    }

    fn len(&self) -> usize {
        usize::try_from(self.last - self.first + 1).unwrap_or(usize::MAX)
    }

    fn widest(&self) -> usize {
        self.digits.max(self.last.to_string().len())
    }
}

/// The sorted list that [`expand`] turns into `names`.
pub fn compress<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let split = |name: &'a str| {
        let (stem, digits) =
            name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        if digits.len() < 19 { (stem, digits) } else { (name, "") }
    };
    let mut names: Vec<(&str, &str)> = names.into_iter().map(split).collect();
    names.sort_unstable_by_key(|(stem, digits)| (*stem, digits.len(), *digits));
    names.dedup();
    let follows = |a: &(&str, &str), b: &(&str, &str)| {
        a.1.parse::<u64>().is_ok_and(|number| format!("{:01$}", number + 1, a.1.len()) == b.1)
    };
    let range = |run: &[(&str, &str)]| match run {
        [(_, first), .., (_, last)] => format!("{first}-{last}"),
        _ => run[0].1.to_owned(),
    };
    let pattern = |family: &[(&str, &str)]| match family {
        [(stem, digits)] => format!("{stem}{digits}"),
        _ => {
            let ranges: Vec<String> = family.chunk_by(follows).map(range).collect();
            format!("{}[{}]", family[0].0, ranges.join(","))
        }
    };
    let families = names.chunk_by(|a, b| a.0 == b.0 && !a.1.is_empty());
    families.map(pattern).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_expand_as_in_slurm() {
        for (list, names) in [
            ("gpu[001-003]", "gpu001 gpu002 gpu003"),
            ("n[9-11,07],login", "n9 n10 n11 n07 login"),
            ("n[098-100]", "n098 n099 n100"),
            ("r[1-2]n[1,3]-ib", "r1n1-ib r1n3-ib r2n1-ib r2n3-ib"),
            (" a b,\na,[1-2] ", "a b 1 2"),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn bad_and_endless_lists_are_refused_with_the_cause() {
        for (list, cause) in [
            (" ,", "names no host"),
            ("n[1-3", "never closed"),
            ("n1-3]", "has no ["),
            ("n[3-1]", "rising range"),
            ("n[]", "rising range"),
            ("n[a-c]", "rising range"),
            ("n[1[2]]", "rising range"),
            ("n[0-999999999999999999]", "more than 200000"),
            ("n[1-999][1-999]", "more than 200000"),
            ("n[1-200000],one-more", "more than 200000"),
            (&"[1]".repeat(300), "longer than 255"),
            (&format!("{}[9-10]", "n".repeat(254)), "longer than 255"),
        ] {
            assert!(expand(list).unwrap_err().to_string().contains(cause), "{list}");
        }
    }

    #[test]
    fn repeats_count_as_work() {
        let list = "n[1,1,1][2,2],n12";
        assert_eq!((count(list), expand(list)), (Ok(7), Ok(vec!["n12".to_owned()])));
    }

    #[test]
    fn compressed_lists_expand_to_the_same_names() {
        let mut names =
            ["n10", "n9", "n08", "n09", "n", "gpu002", "gpu001", "gpu004", "x7", "n99", "n100"];
        let list = compress(names);
        assert_eq!(list, "gpu[001-002,004],n,n[9,08-10,99-100],x7");
        let mut again = expand(&list).unwrap();
        again.sort();
        names.sort_unstable();
        assert_eq!(again, names);
    }
}
