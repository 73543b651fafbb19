//! The bodies of `trsm` and `gemm`, in which a host and a board differ.

#[cfg(target_os = "none")]
pub mod scalar;
#[cfg(not(target_os = "none"))]
pub mod vector;

#[cfg(target_os = "none")]
pub use scalar as native;
#[cfg(not(target_os = "none"))]
pub use vector as native;
