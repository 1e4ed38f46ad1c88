//! The records in which v4 carries reset parameters and engine settings.
//!
//! A record is a 16-byte channel id, a length and a payload. Numbers are little-endian.

use anyhow::{Context, Result};

/// UUIDs in .NET's byte order.
const PARAMETERS: [u8; 16] = 0x1e89_4c53_0f81_ea11_a9d0_8224_8586_0400_u128.to_be_bytes();
const ENGINE: [u8; 16] = 0x2c34_51e9_7e4f_ea11_b238_784f_4387_d1f7_u128.to_be_bytes();
/// The other kind of parameter is a sampler, which Obstacle Tower's wrapper never sends.
const FLOAT_KIND: [u8; 4] = 0_i32.to_le_bytes();
const TIME_SCALE_KIND: [u8; 4] = 2_i32.to_le_bytes();

pub fn parameter(name: &str, value: f32) -> Vec<u8> {
    record(PARAMETERS, &[&counted(name.as_bytes())[..], &FLOAT_KIND, &value.to_le_bytes()].concat())
}

pub fn time_scale(scale: f32) -> Vec<u8> {
    record(ENGINE, &[TIME_SCALE_KIND, scale.to_le_bytes()].concat())
}

/// The reset parameters among `records`, in order.
pub fn parameters(mut records: &[u8]) -> Result<Vec<(String, f32)>> {
    const CUT: &str = "a side channel record is cut short";
    let mut found = Vec::new();
    while !records.is_empty() {
        let channel = records.split_off(..PARAMETERS.len()).context(CUT)?;
        let mut payload = take_counted(&mut records).context(CUT)?;
        if channel == PARAMETERS {
            let name = take_counted(&mut payload).context(CUT)?;
            if let Some(value) = payload.strip_prefix(&FLOAT_KIND) {
                let value = f32::from_le_bytes(*value.first_chunk().context(CUT)?);
                found.push((String::from_utf8_lossy(name).into_owned(), value));
            }
        }
    }
    Ok(found)
}

fn record(channel: [u8; 16], payload: &[u8]) -> Vec<u8> {
    [&channel[..], &counted(payload)].concat()
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?);
    bytes.split_off(..length as usize)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn parameters_read_back_past_other_channels() {
        let records = [parameter("tower-seed", 7.0), time_scale(20.0), parameter("a", -1.0)];
        let expected = [("tower-seed".to_owned(), 7.0), ("a".to_owned(), -1.0)];
        assert_eq!(parameters(&records.concat()).unwrap(), expected);
    }

    #[test]
    fn a_record_cut_at_any_byte_is_refused() {
        let record = parameter("tower-seed", 7.0);
        assert!((1..record.len()).all(|length| parameters(&record[..length]).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_are_read_or_refused(bytes: Vec<u8>) {
            for records in [record(PARAMETERS, &bytes), record(PARAMETERS, &counted(&bytes)), bytes] {
                prop_assert!(parameters(&records).unwrap_or_default().len() <= 1);
            }
        }
    }
}
