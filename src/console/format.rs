//! Numbers, sizes and durations in the few characters that a column has.

pub use towerctl_curves::format::{age, duration, number};

/// In powers of 1024, as `nvidia-smi` and `df -h` count.
pub fn bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    let size = bytes as f64 / 1024_f64.powi(power as i32);
    let decimals = usize::from(power > 0 && size < 9.95);
    format!("{size:.decimals$}{}", ["B", "K", "M", "G", "T", "P", "E"][power])
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// As in `1 alert` and `2 alerts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// On one line, with its line breaks marked.
pub fn command(arguments: &[String]) -> String {
    arguments.join(" ").replace('\n', "↵")
}

/// As in `a, b, c and 9 more`, short enough for a notice.
pub fn some_of(items: &[impl ToString]) -> String {
    const LISTED: usize = 8;
    let listed = joined(items.iter().take(LISTED).map(ToString::to_string), ", ");
    match items.len().saturating_sub(LISTED) {
        0 => listed,
        others => format!("{listed} and {others} more"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_short() {
        assert_eq!([0, 2048, 6_550_000_000].map(super::bytes), ["0B", "2.0K", "6.1G"]);
    }
}
