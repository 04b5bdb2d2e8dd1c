//! What the variables and the library's file name ask for.

use std::ffi::CStr;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

pub fn setting<T: FromStr>(name: &str, default: T) -> T {
    let value = std::env::var(format!("STAND_IN_{name}"));
    value.map_or(default, |text| text.parse().ok().expect("a setting has the wrong form"))
}

pub fn has_fault(name: &str) -> bool {
    setting("FAULT", String::new()).split(',').any(|fault| fault == name)
}

pub fn delay() -> Duration {
    Duration::from_micros(setting("DELAY_US", 0))
}

pub fn is_amd() -> bool {
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the struct is plain pointers, and on success its name is the loader's C string.
        let path = unsafe {
            let mut info = std::mem::zeroed::<libc::Dl_info>();
            assert_ne!(libc::dladdr((&raw const IS_AMD).cast(), &mut info), 0);
            CStr::from_ptr(info.dli_fname).to_string_lossy()
        };
        path.rsplit('/').next().is_some_and(|name| name.starts_with("librccl"))
    });
    *IS_AMD
}
