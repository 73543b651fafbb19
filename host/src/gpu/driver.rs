//! The few functions of NVIDIA's driver that are needed, found when the program runs.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

pub type Handle = *mut c_void;
pub type Status = c_uint;

pub const NOT_READY: Status = 600;
pub const MULTIPROCESSORS: c_int = 16;

/// `CUDA_MEMCPY2D`, half at a time.
#[repr(C)]
pub struct Side {
    corner: [usize; 2],
    memory_type: c_uint,
    host: *mut u8,
    device: u64,
    array: Handle,
    pitch: usize,
}

impl Side {
    pub fn host(host: *mut u8, pitch: usize) -> Self {
        Self { corner: [0; 2], memory_type: 1, host, device: 0, array: ptr::null_mut(), pitch }
    }

    pub fn device(device: u64, pitch: usize) -> Self {
        Self { memory_type: 2, device, ..Self::host(ptr::null_mut(), pitch) }
    }
}

#[repr(C)]
pub struct Copy2d {
    pub from: Side,
    pub to: Side,
    pub row_bytes: usize,
    pub rows: usize,
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// Each is as `cuda.h` declares it.
        #[allow(non_snake_case)]
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> Status,)*
            _library: Library,
        }

        impl Driver {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the driver's initialisers need nothing of us, and it keeps these signatures.
                unsafe {
                    let library = Library::new("libcuda.so.1")?;
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library })
                }
            }
        }
    };
}

functions! {
    cuGetErrorString(Status, &mut *const c_char);
    cuInit(c_uint);
    cuDeviceGet(&mut c_int, c_int);
    cuDeviceGetAttribute(&mut c_int, c_int, c_int);
    cuDeviceTotalMem_v2(&mut usize, c_int);
    cuDevicePrimaryCtxRetain(&mut Handle, c_int);
    cuCtxSetCurrent(Handle);
    cuCtxSetLimit(c_int, usize);
    cuLinkCreate_v2(c_uint, *const c_int, *mut usize, &mut Handle);
    cuLinkAddData_v2(Handle, c_int, *const u8, usize, *const c_char, c_uint, *const c_int, *mut usize);
    cuLinkComplete(Handle, &mut *const u8, &mut usize);
    cuModuleLoadData(&mut Handle, *const u8);
    cuModuleGetFunction(&mut Handle, Handle, *const c_char);
    cuFuncGetAttribute(&mut c_int, c_int, Handle);
    cuMemHostRegister_v2(*mut u8, usize, c_uint);
    cuMemHostGetDevicePointer_v2(&mut u64, *mut u8, c_uint);
    cuMemAddressReserve(&mut u64, usize, usize, u64, u64);
    cuMemCreate(&mut u64, usize, &[c_int; 8], u64);
    cuMemMap(u64, usize, usize, u64, u64);
    cuMemSetAccess(u64, usize, &[c_int; 3], usize);
    cuMemcpy2DAsync_v2(&Copy2d, Handle);
    cuStreamCreate(&mut Handle, c_uint);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuLaunchCooperativeKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void
    );
}

impl Driver {
    /// The driver, or why this machine has none.
    pub fn get() -> Result<&'static Self, String> {
        static DRIVER: LazyLock<Result<Driver, libloading::Error>> = LazyLock::new(Driver::load);
        DRIVER
            .as_ref()
            .map_err(|cause| format!("there is no GPU: NVIDIA's driver is missing ({cause})"))
    }

    /// Turns a failure into its description.
    pub fn check(&self, status: Status) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: on success, it has given a string that lasts for good.
        let text = unsafe {
            ((self.cuGetErrorString)(status, &mut text) == 0).then(|| CStr::from_ptr(text))
        };
        Err(text.map_or(format!("CUDA's error {status}"), |text| text.to_string_lossy().into()))
    }

    /// The first GPU that `CUDA_VISIBLE_DEVICES` allows, and how many multiprocessors it has.
    pub fn device(&self) -> Result<(c_int, usize), String> {
        let (mut device, mut count) = (0, 0);
        // SAFETY: these only fill in what they are given.
        let found = unsafe {
            (self.check((self.cuInit)(0)))
                .and_then(|()| self.check((self.cuDeviceGet)(&mut device, 0)))
                .and_then(|()| {
                    self.check((self.cuDeviceGetAttribute)(&mut count, MULTIPROCESSORS, device))
                })
        };
        found
            .map(|()| (device, count as usize))
            .map_err(|cause| format!("there is no GPU: {cause}"))
    }
}
