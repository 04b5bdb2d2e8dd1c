//! Handles of a C library's objects. Only the library can fill one in, so each is valid or null.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

/// Where the library writes the handle of a new `T`.
#[repr(transparent)]
pub struct Slot<T>(*mut c_void, PhantomData<T>);

// SAFETY: these libraries let any thread use their handles, and we never read through one.
unsafe impl<T> Send for Slot<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Slot<T> {}

/// A handle as it is passed to the library, valid for as long as its owner is borrowed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Raw<'a, T>(*mut c_void, PhantomData<&'a Slot<T>>);

impl<T> Slot<T> {
    pub const fn null() -> Self {
        Self(std::ptr::null_mut(), PhantomData)
    }

    pub fn raw(&self) -> Raw<'_, T> {
        Raw(self.0, PhantomData)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }
}

pub type Destroy<T> = unsafe extern "C" fn(Raw<T>) -> c_int;

/// Destroys its object when dropped.
pub struct Owned<T> {
    slot: Slot<T>,
    destroy: Destroy<T>,
}

impl<T> Owned<T> {
    pub fn create(
        destroy: Destroy<T>,
        create: impl FnOnce(&mut Slot<T>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let mut slot = Slot::null();
        create(&mut slot).map(|()| Self { slot, destroy })
    }

    pub fn raw(&self) -> Raw<'_, T> {
        self.slot.raw()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.slot.is_null() {
            // SAFETY: the library made the handle, and no borrow of it is left.
            unsafe { (self.destroy)(self.raw()) };
        }
    }
}
