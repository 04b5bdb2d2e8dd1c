//! The entry points and the hardware. `--cfg module="..."` chooses what one PTX file holds.

mod barrier;
mod gpu;

use core::marker::PhantomData;
use core::slice;

use barrier::Barrier;
use gpu::Gpu;
use verifiable::construction::Method;

use crate::peer::{Exchange, Peer, summand, transfer::Transfer};
use crate::{Job, Span, walk::Walk};

macro_rules! data_modules {
    ($($module:literal: $method:ident),*) => {$(
        #[cfg(module = $module)]
        data_modules!(@entry fill, $method, |_job, walk| walk.fill());
        #[cfg(module = $module)]
        data_modules!(@entry verify, $method, |job, walk| {
            let wrong = walk.verify();
            if wrong != 0 {
                walk.machine.add(job.counter_address, wrong);
            }
        });
    )*};
    (@entry $name:ident, $method:ident, |$job:ident, $walk:ident| $body:expr) => {
        /// # Safety
        /// The job's table, counter and spans are device memory that nothing else is using.
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name($job: Job) {
            let Method::$method(construction) = $job.recipe.method else { gpu::trap() };
            // SAFETY: the host has copied the spans there, and vouches for their addresses.
            let (spans, machine) = unsafe {
                let table = $job.table_address as *const Span;
                (slice::from_raw_parts(table, $job.spans as usize), Gpu::new())
            };
            let $walk = Walk { job: &$job, spans, construction, machine };
            $body
        }
    };
}

data_modules!(
    "integer_sum": IntegerSum,
    "integer_product": IntegerProduct,
    "float_sum": FloatSum,
    "float_product": FloatProduct,
    "extreme": Extreme
);

macro_rules! peer_modules {
    ($($module:literal: $summand:ident),*) => {$(
        #[cfg(module = $module)]
        peer_modules!(@entries $summand:
            all_reduce_scalar = all_reduce(false), all_reduce_vector = all_reduce(true),
            all_to_all_scalar = all_to_all(false), all_to_all_vector = all_to_all(true));
    )*};
    (@entries $summand:ident: $($name:ident = $collective:ident($vectors:literal)),*) => {$(
        /// # Safety
        /// Every peer's buffers and flags are mapped, and every rank launches the same grid.
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name(exchange: Exchange) {
            // SAFETY: the host has copied the peers there, and vouches for their addresses.
            let (peers, machine) = unsafe {
                let table = exchange.peers as *const Peer;
                (slice::from_raw_parts(table, exchange.ranks as usize), Gpu::new())
            };
            let summand = PhantomData::<summand::$summand>;
            let mut barrier = Barrier::new(machine, peers, exchange.rank);
            barrier.wait();
            Transfer { exchange: &exchange, peers, machine, vectors: $vectors, summand }.$collective();
            barrier.wait();
        }
    )*};
}

peer_modules!(
    "peer_int8": Int8,
    "peer_int32": Int32,
    "peer_int64": Int64,
    "peer_half": Half,
    "peer_float": Float,
    "peer_double": Double,
    "peer_bfloat16": Bfloat16,
    "peer_f8e4m3": F8e4m3,
    "peer_f8e5m2": F8e5m2
);
