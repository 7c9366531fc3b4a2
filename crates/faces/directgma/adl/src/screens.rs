//! The screens of the X server that `DISPLAY` names.

use std::ffi::{CStr, c_char, c_int, c_ulong};

use libloading::Library;

pub struct Screen {
    /// For `XOpenDisplay`.
    pub name: String,
    pub number: i32,
    pub size: [i32; 2],
    pub depth: i32,
}

/// It stays open, since an X server forgets its atoms when its last client leaves.
pub struct Connection {
    display: usize,
    close: extern "C" fn(usize) -> c_int,
    _xlib: Library,
    /// The default comes first.
    pub screens: Vec<Screen>,
}

impl Connection {
    pub fn open() -> Result<Self, Box<dyn std::error::Error>> {
        // SAFETY: Xlib's initialisers ask for nothing.
        let xlib = unsafe { Library::new("libX11.so.6") }.map_err(|_| "libX11.so.6 cannot be loaded")?;
        macro_rules! function {
            ($name:ident($($type:ty),*) -> $result:ty) => {
                // SAFETY: Xlib's function of that name has this type, and is not called once `xlib` is dropped.
                *unsafe { xlib.get::<extern "C" fn($($type),*) -> $result>(stringify!($name)) }?
            };
        }
        let close = function!(XCloseDisplay(usize) -> c_int);
        let display = (function!(XOpenDisplay(usize) -> usize))(0);
        if display == 0 {
            let given = std::env::var_os("DISPLAY").unwrap_or_default();
            return Err(format!("no X server answers at DISPLAY={given:?}; with no desktop, use xvfb-run").into());
        }
        // Programs that ask for a window with no frame take it that a window manager has made this atom.
        (function!(XInternAtom(usize, *const c_char, c_int) -> c_ulong))(display, c"_MOTIF_WM_HINTS".as_ptr(), 0);

        let address = (function!(XDisplayString(usize) -> *const c_char))(display);
        // SAFETY: it is a C string, which lasts while the display is open.
        let address = unsafe { CStr::from_ptr(address) }.to_string_lossy();
        let server = address.rsplit_once('.').filter(|(_, screen)| !screen.contains(':')).map_or(&*address, |it| it.0);
        let first = (function!(XDefaultScreen(usize) -> c_int))(display);
        let count = (function!(XScreenCount(usize) -> c_int))(display);
        let width = function!(XDisplayWidth(usize, c_int) -> c_int);
        let height = function!(XDisplayHeight(usize, c_int) -> c_int);
        let depth = function!(XDefaultDepth(usize, c_int) -> c_int);
        let screens = (first..count).chain(0..first).map(|number| Screen {
            name: format!("{server}.{number}"),
            number,
            size: [width(display, number), height(display, number)],
            depth: depth(display, number),
        });
        Ok(Self { display, close, screens: screens.collect(), _xlib: xlib })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        (self.close)(self.display);
    }
}
