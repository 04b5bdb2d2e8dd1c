//! C libraries that are found at run time, so that a build depends on no headers.

use std::env::consts::ARCH;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use anyhow::Result;
use libloading::os::unix;

pub type Symbol = NonNull<c_void>;

/// It is never unloaded, so its symbols stay valid.
#[derive(Clone, Copy)]
pub struct Library(&'static unix::Library);

impl Library {
    /// `name` is a path, or a bare name for the loader to search for. `flags` are `dlopen`'s.
    pub fn open(name: impl AsRef<Path>, flags: c_int) -> Result<Self> {
        // SAFETY: a library's initialisers are trusted as the program is: the user installed both.
        let library = unsafe { unix::Library::open(Some(name.as_ref()), libc::RTLD_LAZY | flags) }?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// The program, what was preloaded, and what has been opened with `RTLD_GLOBAL`, in that order.
    pub fn global_scope() -> Self {
        Self(Box::leak(Box::new(unix::Library::this())))
    }

    pub fn symbol(self, name: &str) -> Option<Symbol> {
        // SAFETY: the symbol is only taken as an address.
        NonNull::new(unsafe { self.0.get::<*mut c_void>(name) }.ok()?.into_raw())
    }

    pub fn first_symbol(self, names: &[&str]) -> Option<Symbol> {
        names.iter().find_map(|name| self.symbol(name))
    }
}

pub fn file_holding(symbol: Symbol) -> Option<PathBuf> {
    // SAFETY: `dladdr` fills in the plain struct, whose name then lives as long as the library.
    unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        let is_known = libc::dladdr(symbol.as_ptr(), &mut info) != 0;
        is_known.then(|| std::fs::canonicalize(text(info.dli_fname)).ok())?
    }
}

/// The first of `names` in the library folders of an installation, or in `prefix` itself.
pub fn installed_in(prefix: &Path, names: &[&str]) -> Option<PathBuf> {
    let multiarch = format!("lib/{ARCH}-linux-gnu");
    let folders = ["lib", "lib64", "build/lib", "lib/release", &multiarch, "."];
    folders.into_iter().find_map(|folder| file_in(&prefix.join(folder), names))
}

pub fn on_ld_library_path(names: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty())?;
    // An empty entry means the working directory.
    let search = |name| {
        std::env::split_paths(&path)
            .find_map(|folder| file_in(&Path::new(".").join(folder), &[name]))
    };
    names.iter().copied().find_map(search)
}

fn file_in(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// # Safety
///
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: as the caller promises.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().trim().into()
}

/// Declares a table of a library's functions, each with the names that it may have.
///
/// A function is `unsafe` in the table unless the types of its arguments are all that it asks of
/// a caller.
#[macro_export]
macro_rules! functions {
    (
        $visibility:vis struct $table:ident {
            $($name:ident = $($symbol:literal)|+: $type:ty;)*
        }
        $(optional {
            $($optional:ident = $($optional_symbol:literal)|+: $optional_type:ty;)*
        })?
    ) => {
        $visibility struct $table {
            $(pub $name: $type,)*
            $($(pub $optional: Option<$optional_type>,)*)?
        }

        impl $table {
            /// Fails with the names of a function that is missing.
            ///
            /// # Safety
            ///
            /// `find` gives only functions that have the types in the table.
            $visibility unsafe fn load(
                find: impl Fn(&[&str]) -> Option<$crate::dynamic::Symbol>,
            ) -> Result<Self, &'static [&'static str]> {
                use std::mem::transmute;
                use $crate::dynamic::Symbol;
                let require = |names: &'static [&'static str]| find(names).ok_or(names);
                $(let $name = require(&[$($symbol),+])?;)*
                $($(let $optional = find(&[$($optional_symbol),+]);)*)?
                // SAFETY: as the caller promises.
                unsafe {
                    Ok(Self {
                        $($name: transmute::<Symbol, $type>($name),)*
                        $($($optional: transmute::<Option<Symbol>, Option<$optional_type>>($optional),)*)?
                    })
                }
            }
        }
    };
}
