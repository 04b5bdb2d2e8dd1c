//! Plain arithmetic, which the other tests trust, agrees with known values.

use float8::{F8E4M3, F8E5M2};
use verifiable::plain::{Arithmetic, bits_of, display};
use verifiable::{DataType, Encoding, Float8, Fp8, Op};

#[test]
fn ocp_conversions_agree_with_the_float8_crate() {
    let same = |ours: f32, theirs: f32| {
        ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan())
    };
    for bits in 0..=u8::MAX {
        assert!(
            same(Float8::<3, false>(bits).to_f32(), F8E4M3::from_bits(bits).to_f32()),
            "{bits}"
        );
        assert!(
            same(Float8::<2, false>(bits).to_f32(), F8E5M2::from_bits(bits).to_f32()),
            "{bits}"
        );
    }
    let ties_and_neighbours =
        (1..0xffff).flat_map(|high: u32| [(high << 16) - 1, high << 16, (high << 16) + 1]);
    for value in ties_and_neighbours.map(f32::from_bits).filter(|value| !value.is_nan()) {
        assert_eq!(
            Float8::<3, false>::from_f32(value).0,
            F8E4M3::from_f32(value).to_bits(),
            "{value}"
        );
        assert_eq!(
            Float8::<2, false>::from_f32(value).0,
            F8E5M2::from_f32(value).to_bits(),
            "{value}"
        );
    }
}

#[test]
fn fnuz_has_its_own_bias_one_nan_and_no_negative_zero() {
    let e4m3 = [0x01, 0x40, 0x7f, 0xff].map(|bits| Float8::<3, true>(bits).to_f32());
    assert_eq!(e4m3, [1.0 / 1024.0, 1.0, 240.0, -240.0]);
    let e5m2 = [0x01, 0x40, 0x7c, 0x7f].map(|bits| Float8::<2, true>(bits).to_f32());
    assert_eq!(e5m2, [1.0 / 131_072.0, 1.0, 32_768.0, 57_344.0]);
    assert!(Float8::<3, true>(0x80).to_f32().is_nan());
    assert_eq!([-1e-9, 1e9].map(|value| Float8::<3, true>::from_f32(value).0), [0, 0x7f]);
    for bits in 0..=u8::MAX {
        assert_eq!(Float8::<3, true>::from_f32(Float8::<3, true>(bits).to_f32()).0, bits);
        assert_eq!(Float8::<2, true>::from_f32(Float8::<2, true>(bits).to_f32()).0, bits);
    }
}

#[test]
fn small_numbers_have_their_known_bits_and_text() {
    let twos = [2, 2, 2, 2, 2, 2, 0x4000, 0x4000_0000, 0x4000 << 48, 0x4000, 0x40, 0x40];
    assert_eq!(DataType::ALL.map(|datatype| bits_of(datatype.into(), 2)), twos);
    assert_eq!(bits_of(Encoding { datatype: DataType::F8e4m3, fp8: Fp8::Fnuz }, 2), 0x48);
    assert_eq!(display(DataType::Int8.into(), 0xfe), "-2");
    assert_eq!(display(DataType::Uint8.into(), 0xfe), "254");
    assert_eq!(display(DataType::Half.into(), 0xbe00), "-1.5");
}

#[test]
fn an_integer_average_wraps_its_sum_and_then_truncates() {
    for (datatype, expected) in [(DataType::Int8, [0xee, 0xfe]), (DataType::Uint8, [66, 83])] {
        let arithmetic = Arithmetic { encoding: datatype.into(), op: Op::Avg, ranks: 3 };
        let mut data = [100, 0xfd];
        arithmetic.combine(&mut data, &[100, 0xfc]);
        arithmetic.finish(&mut data);
        assert_eq!(data, expected);
    }
}

#[test]
fn the_identity_changes_no_result() {
    for job in crate::job::jobs(3, 200) {
        let data = job.data(verifiable::Source::Reduced);
        assert_eq!(job.combined(job.repeated(job.arithmetic().identity()), &data), data, "{job:?}");
    }
}
