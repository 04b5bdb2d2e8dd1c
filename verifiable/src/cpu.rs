//! Filling and checking memory of the host, at any address.

use multiversion::multiversion;

use crate::construction::Construction;
use crate::recipe::{Kind, Recipe, Stream, Vector};
use crate::{Content, Pattern, VECTOR_BYTES, with_construction};

type Bytes = [u8; VECTOR_BYTES];

/// Writes `content` to `out`, which holds a whole number of elements.
pub fn fill(pattern: &Pattern, content: &Content, out: &mut [u8]) {
    let recipe = Recipe::new(pattern);
    let stream = recipe.stream(content);
    let (vectors, tail) = out.as_chunks_mut();
    with_construction!(recipe.method, |construction| {
        fill_vectors(recipe, construction, stream, vectors);
        let last = to_bytes(recipe.vector(&construction, &stream, vectors.len() as u64));
        tail.copy_from_slice(&last[..tail.len()]);
    });
}

/// The number of elements in `found` that cannot pass for those of `content`.
pub fn count_wrong(pattern: &Pattern, content: &Content, found: &[u8]) -> u64 {
    let recipe = Recipe::new(pattern);
    let stream = recipe.stream(content);
    let (vectors, tail) = found.as_chunks();
    with_construction!(recipe.method, |construction| {
        let expected = recipe.vector(&construction, &stream, vectors.len() as u64);
        let mut last = to_bytes(expected);
        last[..tail.len()].copy_from_slice(tail);
        count_in_vectors(recipe, construction, stream, vectors)
            + u64::from(recipe.count_wrong(&stream, expected, from_bytes(&last)))
    })
}

/// Compiles `$body` once for each kind of stream, since a loop with a branch is not vectorised.
macro_rules! for_known_kind {
    ($stream:ident, $body:expr) => {
        match $stream.kind {
            Kind::Input => $body,
            Kind::Reduced => $body,
            Kind::Payload => $body,
        }
    };
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn fill_vectors<C: Construction>(
    recipe: Recipe,
    construction: C,
    stream: Stream,
    out: &mut [Bytes],
) {
    for_known_kind!(stream, {
        for (offset, bytes) in out.iter_mut().enumerate() {
            *bytes = to_bytes(recipe.vector(&construction, &stream, offset as u64));
        }
    })
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn count_in_vectors<C: Construction>(
    recipe: Recipe,
    construction: C,
    stream: Stream,
    found: &[Bytes],
) -> u64 {
    let mut wrong = 0;
    for_known_kind!(stream, {
        for (offset, bytes) in found.iter().enumerate() {
            let expected = recipe.vector(&construction, &stream, offset as u64);
            wrong += u64::from(recipe.count_wrong(&stream, expected, from_bytes(bytes)));
        }
    });
    wrong
}

#[inline(always)]
fn to_bytes(vector: Vector) -> Bytes {
    bytemuck::cast(vector)
}

#[inline(always)]
fn from_bytes(bytes: &Bytes) -> Vector {
    bytemuck::cast(*bytes)
}
