//! busbw's kernels, known by their names and run on the CPU.

use std::ffi::{CStr, CString, c_void};

use kernels::{Job, Span, peer};
use verifiable::construction::Method;
use verifiable::recipe::Vector;
use verifiable::{DataType, VECTOR_BYTES, with_construction};

use super::stream::Stream;
use super::{device, memory, peer_kernel};

pub struct Module {
    device: i32,
    /// From the comment that opens the PTX.
    name: String,
    ptx: String,
}

pub struct Kernel {
    module: &'static Module,
    name: CString,
}

impl Module {
    pub fn load(ptx: &CStr) -> Self {
        let ptx = ptx.to_str().expect("PTX is text");
        let opening = ptx.strip_prefix("// ").and_then(|rest| rest.split_once(':'));
        let (name, _) = opening.expect("the module is not one of busbw's");
        Self { device: device::current(), name: name.into(), ptx: ptx.into() }
    }

    pub fn kernel(&'static self, name: &CStr) -> Option<Kernel> {
        device::require_same("module", self.device, device::current());
        let entry = format!(".entry {}(", name.to_string_lossy());
        self.ptx.contains(&entry).then(|| Kernel { module: self, name: name.into() })
    }
}

impl Kernel {
    /// # Safety
    /// `parameter` points to the kernel's parameter, whose table is filled when the stream gets there.
    pub unsafe fn launch(&self, stream: &Stream, threads: u32, parameter: *const c_void) {
        let (device, name) = (stream.device, self.name.as_c_str());
        device::require_same("kernel", self.module.device, device);
        if let Some(datatype) = self.module.name.strip_prefix("peer_") {
            assert_eq!(threads, peer::THREADS);
            let datatype = DataType::from_name(datatype).expect("the module is named for a type");
            let sums = [peer::ALL_REDUCE_SCALAR, peer::ALL_REDUCE_VECTOR].contains(&name);
            // SAFETY: this is the parameter of every kernel in such a module.
            let exchange = unsafe { parameter.cast::<peer::Exchange>().read() };
            return stream.push(move || peer_kernel::run(device, &exchange, datatype, sums));
        }
        assert_eq!(threads, kernels::THREADS);
        // SAFETY: this is the parameter of both kernels in the other modules.
        let job = unsafe { parameter.cast::<Job>().read() };
        assert_eq!(self.module.name, module_for(&job), "the kernel is for another type or op");
        let work = if name == kernels::FILL { fill } else { verify };
        stream.push(move || {
            let (table, spans) = job.table();
            // SAFETY: the caller has had the stream copy the spans there.
            let spans =
                unsafe { memory::read_table::<Span>(device, table as usize, spans as usize) };
            let spans = spans.iter().filter(|span| !span.addresses().is_empty());
            spans.for_each(|span| work(device, &job, span));
        });
    }
}

fn module_for(job: &Job) -> &'static str {
    match job.recipe().method {
        Method::IntegerSum(_) => "integer_sum",
        Method::IntegerProduct(_) => "integer_product",
        Method::FloatSum(_) => "float_sum",
        Method::FloatProduct(_) => "float_product",
        Method::Extreme(_) => "extreme",
    }
}

/// Visits the span's memory a vector at a time, with what belongs there. The last may be short.
fn walk(device: i32, job: &Job, span: &Span, mut visit: impl FnMut(&mut [u8], Vector)) {
    let (recipe, stream, addresses) = (job.recipe(), span.stream(), span.addresses());
    memory::with(device, addresses.start as usize..addresses.end as usize, |bytes| {
        with_construction!(recipe.method, |construction| {
            for (offset, bytes) in (0..).zip(bytes.chunks_mut(VECTOR_BYTES)) {
                visit(bytes, recipe.vector(&construction, &stream, offset));
            }
        })
    });
}

fn to_bytes([low, high]: Vector) -> [u8; VECTOR_BYTES] {
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

fn fill(device: i32, job: &Job, span: &Span) {
    walk(device, job, span, |out, vector| out.copy_from_slice(&to_bytes(vector)[..out.len()]));
}

fn verify(device: i32, job: &Job, span: &Span) {
    let (recipe, stream) = (job.recipe(), span.stream());
    let mut wrong = 0;
    walk(device, job, span, |found, expected| {
        let mut padded = to_bytes(expected);
        padded[..found.len()].copy_from_slice(found);
        let bits = u128::from_le_bytes(padded);
        let found = [bits as u64, (bits >> 64) as u64];
        wrong += u64::from(recipe.count_wrong(&stream, expected, found));
    });
    let counter = job.counter_address() as usize;
    memory::with(device, counter..counter + size_of::<u64>(), |bytes| {
        let before = u64::from_le_bytes(bytes.try_into().unwrap());
        bytes.copy_from_slice(&before.wrapping_add(wrong).to_le_bytes());
    });
}
